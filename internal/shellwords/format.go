package shellwords

import (
	"path/filepath"
	"strings"
)

// A format is what tend knows of the syntax of a template's output.
type format struct {
	jsonEscapes   bool // Double quotes take JSON's escapes.
	yaml          bool
	isShell       bool     // Quotes around a $(…) do not quote the words inside it.
	hasVariables  bool     // A $NAME may be a variable of the file's own language.
	expands       []string // These texts are syntax inside double quotes.
	syntax        []string // These texts are syntax whether they are quoted or not.
	printableOnly bool     // Quotes do not preserve a line break or a control character.

	advice       string // A refusal ends with this advice, in which %[1]s is the variable.
	syntaxAdvice string // If this is set, it replaces advice for a text in syntax, which no quotes would mend.
}

const (
	jsonAdvice         = `make the whole value one string in double quotes, as "${%[1]s}"`
	shAdvice           = "put it in single quotes if it holds none, or, if a shell reads the file, write ${%[1]s|sh} with no quotes"
	hereDocumentAdvice = "leave it to the script, as $${%[1]s}"
	plainAdvice        = "use only letters and digits"
	otherAdvice        = "put it in quotes that it does not hold, if the file's reader removes quotes, or add the filter url, json, xml or sh, if it stands in one of those, or " + plainAdvice
)

var (
	jsonFormat = format{advice: jsonAdvice, jsonEscapes: true}
	yamlFormat = format{advice: jsonAdvice, jsonEscapes: true, yaml: true, printableOnly: true}
	shFormat   = format{advice: shAdvice, isShell: true, hasVariables: true, expands: []string{"$", "`"}}

	// An INI file may be for Python or for PHP, so a secret must suit both. Python's configparser expands %% and %(,
	// and fails on any other % with an error that prints the rest of the value. PHP expands ${.
	iniFormat = format{syntax: []string{"\r", "\n", "%", "${"}}

	// A file that tend does not know may be an INI file, a shell's, or nginx's, which expands $name even in single quotes.
	unknownFormat = format{
		syntax:       []string{"$", "`", "\r", "\n", "%%", "%("},
		syntaxAdvice: `write ${%[1]s|sh} with no quotes if a shell reads the file, or "${%[1]s|json}" if it has escapes and no variables, as redis.conf, or ` + plainAdvice,
	}

	formats = map[string]format{
		".json":   jsonFormat,
		".toml":   jsonFormat,
		".yaml":   yamlFormat,
		".yml":    yamlFormat,
		".sh":     shFormat,
		".bash":   shFormat,
		".env":    shFormat,
		".xml":    {advice: "write ${%[1]s|xml}, outside any CDATA", syntax: []string{"&", "<"}, printableOnly: true},
		".php":    {hasVariables: true, expands: []string{"$", "`"}},
		".pl":     {hasVariables: true, expands: []string{"$", "@", "`"}},
		".rb":     {expands: []string{"#"}},
		".sql":    {},
		".ini":    iniFormat,
		".cfg":    {syntax: []string{"$", "`", "\r", "\n", "%"}}, // The file may be for configparser, HAProxy or a shell.
		".pgpass": {advice: plainAdvice, syntax: []string{":"}},
	}
)

// formatOf returns the format of a file with this name and text. A script needs no extension.
func formatOf(path, text string) format {
	name := strings.ToLower(filepath.Base(path))
	f, isKnown := formats[filepath.Ext(name)]
	switch {
	case isKnown:
	case strings.HasPrefix(name, ".env."), strings.HasPrefix(text, "#!"):
		f = shFormat
	default:
		f = unknownFormat
	}
	if f.hasVariables && strings.Contains(text, "<<") { // A here-document expands what is in single quotes too.
		f.syntax = f.expands
		if f.isShell {
			f.advice = hereDocumentAdvice
		}
	}
	return f
}
