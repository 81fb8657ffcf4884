package procfile

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// usualPorts has the default port of each service whose URLs may leave the port out, by scheme.
var usualPorts = map[string]string{
	"postgres": "5432", "postgresql": "5432", "postgis": "5432",
	"mysql": "3306", "mysql2": "3306", "mariadb": "3306", "trilogy": "3306",
	"redis": "6379", "rediss": "6379", "valkey": "6379", "valkeys": "6379",
	"amqp": "5672", "amqps": "5671", "mongodb": "27017",
}

// tcpSchemes are the schemes, apart from those in usualPorts, whose services are known to listen on TCP.
var tcpSchemes = []string{
	"beanstalk", "beanstalkd", "bolt", "cassandra", "clickhouse", "cockroach", "cockroachdb", "ftp", "grpc", "imap", "imaps",
	"kafka", "ldap", "ldaps", "memcache", "memcached", "mqtt", "mqtts", "mssql", "nats", "neo4j", "oracle", "pgsql", "pyamqp",
	"sftp", "smtp", "smtps", "sqlserver", "ssh", "stomp", "tls", "ws", "wss",
}

// portVariables maps a port in usualPorts to the environment variable with which some database drivers override it.
var portVariables = map[string]string{"5432": "PGPORT", "3306": "MYSQL_TCP_PORT"}

// indirectSchemes are the schemes and drivers that make no TCP connection to the URL's host and port.
var indirectSchemes = []string{"srv", "sentinel", "udp", "udp4", "udp6"}

// addressKeys are the query parameters, as in ?host=db, that make some drivers connect to
// another address than the URL's host and port.
var addressKeys = []string{
	"host", "hostaddr", "port", "service", "servername", "portnumber",
	"socket", "socketpath", "socketfactory", "localsocket", "unix_socket", "unix_sock",
}

// These errors do not quote the URL, as one that is malformed may have its password anywhere.
var (
	errNoAddress    = errors.New("the URL gives no host and port, or its password is not percent-encoded; mend it, or write tcp://HOST:PORT")
	errOtherAddress = errors.New("the URL has several hosts, or names its address in its query; write tcp://HOST:PORT or unix:PATH")
)

// isServiceURL reports whether text is a URL in a protocol that no probe speaks,
// such as a database's. An https URL does not count, as whoever writes one wants the page checked.
func isServiceURL(text string) bool {
	scheme, _, ok := strings.Cut(strings.TrimPrefix(strings.ToLower(text), "jdbc:"), "://")
	return ok && !strings.ContainsAny(scheme, ":, ") && scheme != "https" && !slices.Contains(probeSchemes, scheme)
}

// A serviceURL holds the parts of a URL that isServiceURL accepts.
type serviceURL struct {
	scheme, driver         string // In postgresql+psycopg://, the driver is psycopg.
	authority, path, query string // The authority is user:password@host:port. The path keeps its first slash.
}

func splitServiceURL(text string) (u serviceURL) {
	scheme, rest, _ := strings.Cut(text, "://")
	u.scheme, u.driver, _ = strings.Cut(strings.TrimPrefix(strings.ToLower(scheme), "jdbc:"), "+")
	rest, u.query, _ = strings.Cut(rest, "?")
	u.authority, _, _ = strings.Cut(rest, "/")
	u.path = rest[len(u.authority):]
	return u
}

func (u serviceURL) isKnownToUseTCP() bool {
	return usualPorts[u.scheme] != "" || slices.Contains(tcpSchemes, u.scheme)
}

// address returns the URL's host and port, with usualPort as the default port. It fails if the program might connect elsewhere,
// as with several hosts or an address in the query, or if an unencoded password makes the host uncertain.
func (u serviceURL) address(usualPort string) (Address, error) {
	hosts := u.authority[strings.LastIndexByte(u.authority, '@')+1:]
	passwordIsCut := strings.Contains(u.path, "@") || u.path == "" && hosts == u.authority && strings.Contains(u.query, "@")
	host, _, hasSeveral := strings.Cut(hosts, ",")
	address, err := ParseAddress("tcp://"+host, usualPort)
	hostIsPlain := err == nil && host[0] != ':' && !strings.ContainsAny(host, "%;()=")
	isDirect := !slices.Contains(indirectSchemes, u.scheme) && !slices.Contains(indirectSchemes, u.driver)
	if passwordIsCut || !hostIsPlain || !isDirect {
		return Address{}, errNoAddress
	}
	query, _ := url.ParseQuery(strings.ReplaceAll(strings.ToLower(u.query), ";", "&")) // Despite an error, ParseQuery returns the parameters that are well formed.
	if hasSeveral || slices.ContainsFunc(addressKeys, query.Has) {
		return Address{}, errOtherAddress
	}
	return address, nil
}
