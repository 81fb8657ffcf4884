package shellwords

import (
	"path/filepath"
	"strings"
)

// A format is what tend knows of the syntax of a template's output.
type format struct {
	jsonEscapes   bool // Double quotes take JSON's escapes.
	yaml          bool
	isShell       bool     // The file is read by a shell, so quotes around a $(…) do not quote the words inside it.
	hasVariables  bool     // A $NAME may be a variable of the file's own language.
	expands       []string // These texts are syntax inside double quotes.
	syntax        []string // These texts are syntax whether they are quoted or not.
	printableOnly bool     // A quoted secret must be printable, because this format's quotes do not preserve a line break or a control character.

	advice       string // A refusal ends with this advice, in which %[1]s is the variable.
	syntaxAdvice string // If this is set, it replaces advice when a secret holds one of the texts in the field syntax, as quoting would not help.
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

	// iniFormat refuses a secret that Python or PHP would misread, as either may read an INI file. Python's configparser
	// expands %% and %(, and fails on any other % with an error that prints the rest of the value. PHP expands ${.
	iniFormat = format{syntax: []string{"\r", "\n", "%", "${"}}

	// unknownFormat is for a file whose format tend cannot tell. It refuses a secret with the syntax of INI files, shells or
	// nginx, even in quotes, because nginx expands $name in single quotes too.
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

// formatOf returns the format of a file by its extension. If the extension is not known, a file that is named .env.* or whose
// text starts with #! counts as a shell script, and any other gets unknownFormat.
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
	// If the file may have a here-document, treat what is syntax in double quotes as syntax everywhere, because single quotes
	// do not stop expansion in a here-document.
	if f.hasVariables && strings.Contains(text, "<<") {
		f.syntax = f.expands
		if f.isShell {
			f.advice = hereDocumentAdvice
		}
	}
	return f
}
