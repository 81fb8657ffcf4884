package shellwords

import (
	"path/filepath"
	"strings"
)

// A format is what tend knows of the syntax of a template's output.
type format struct {
	advice        string // A refusal ends with this advice, in which %[1]s is the variable.
	jsonEscapes   bool   // Double quotes take JSON's escapes.
	yaml          bool
	isShell       bool     // Quotes around a $(…) do not quote the words inside it.
	hasVariables  bool     // A $NAME may be a variable of the file's own language.
	expands       string   // These bytes are syntax inside double quotes.
	syntax        []string // These texts are syntax whether they are quoted or not.
	printableOnly bool     // Quotes do not preserve a line break or a control character.
}

const (
	jsonAdvice  = `make the whole value one string in double quotes, as "${%[1]s}"`
	otherAdvice = `put it in quotes that it does not hold, if the file's reader removes quotes, or add the filter url, json, xml or sh, if it stands in one of those, or use only letters and digits`
	urlAdvice   = "write ${%[1]s|url} if yours does"
)

var (
	jsonFormat = format{advice: jsonAdvice, jsonEscapes: true}
	yamlFormat = format{advice: jsonAdvice, jsonEscapes: true, yaml: true, printableOnly: true}
	shFormat   = format{advice: "put it in single quotes if it holds none, or, if a shell reads the file, write ${%[1]s|sh} with no quotes", isShell: true, hasVariables: true, expands: "$`"}
	// In a here-document the shell expands what is in single quotes too.
	hereDocumentFormat = format{advice: "leave it to the script, as $${%[1]s}", isShell: true, hasVariables: true, expands: shFormat.expands, syntax: []string{"$", "`"}}

	formats = map[string]format{
		".json":   jsonFormat,
		".toml":   jsonFormat,
		".yaml":   yamlFormat,
		".yml":    yamlFormat,
		".xml":    {advice: "write ${%[1]s|xml}, outside any CDATA", syntax: []string{"&", "<"}, printableOnly: true},
		".php":    {hasVariables: true, expands: "$`"},
		".pl":     {hasVariables: true, expands: "$@`"},
		".rb":     {expands: "#"},
		".ini":    {syntax: []string{"\r", "\n", "%%", "%("}}, // Python's configparser expands the last two.
		".pgpass": {advice: `use a secret with no ":" and no backslash`, syntax: []string{":"}},
	}
)

// formatOf returns the format of a file with this name and text. A script needs no extension.
func formatOf(path, text string) format {
	name := strings.ToLower(filepath.Base(path))
	extension := filepath.Ext(name)
	f, isKnown := formats[extension]
	hasHereDocument := strings.Contains(text, "<<")
	isScript := extension == ".sh" || extension == ".bash" || extension == ".env" || strings.HasPrefix(name, ".env.") || strings.HasPrefix(text, "#!")
	switch {
	case isKnown:
	case isScript && hasHereDocument:
		return hereDocumentFormat
	case isScript:
		return shFormat
	case hasOwnVariables(text): // Variables are expanded even in single quotes by nginx.
		return format{expands: "`", syntax: []string{"$"}}
	}
	if f.hasVariables && hasHereDocument { // PHP and Perl expand variables in here-documents, as sh does.
		f.syntax = strings.Split(f.expands, "")
	}
	return f
}

// hasOwnVariables reports whether a template has a lower-case $name or a $${ outside its
// comments, as one for nginx does. A false positive can only get a secret refused, never written wrongly.
func hasOwnVariables(text string) bool {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimLeft(line, " \t"), "#") {
			continue
		}
		for _, rest, ok := strings.Cut(line, "$"); ok; _, rest, ok = strings.Cut(rest, "$") {
			name := rest[:nameLength(rest)]
			if name != "" && !isUpper(name) || strings.HasPrefix(rest, "${") {
				return true
			}
		}
	}
	return false
}
