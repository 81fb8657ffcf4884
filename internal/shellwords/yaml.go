package shellwords

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// A yamlBlock follows the blocks of text in a YAML file, which begin after a | or a >.
// In their lines quotes and backslashes are text.
type yamlBlock struct {
	afterHeader bool // The last line that was not blank is a block's header.
	indent      int  // This is the header's indent, and then that of the block's lines.
	open        bool

	afterValue    bool // The last line that was not blank or a comment ended in a value.
	continuesText bool // The line continues an unquoted value from the line above, so the quote mark that it starts with is only text.
}

// enter updates b for the file's next line.
func (b *yamlBlock) enter(line string) {
	text := strings.TrimSpace(line)
	if text == "" {
		return
	}
	if text[0] != '#' {
		isKey := strings.Contains(text, `":`) || strings.Contains(text, "':")
		b.continuesText = b.afterValue && startsWithAny(text, `"'`) && !isKey
		code, _, _ := strings.Cut(text, " #")
		b.afterValue = !startsScalar(text+" ") && !startsScalar(code+" ")
	}
	indent := len(line) - len(strings.TrimLeft(line, " "))
	if b.afterHeader && indent > b.indent {
		b.open, b.indent = true, indent
	}
	b.open = b.open && indent >= b.indent
	b.afterHeader = false
	if !b.open {
		b.afterHeader = isBlockHeader(text)
		b.indent = indent
	}
}

func isBlockHeader(line string) bool {
	if line[0] == '#' || !strings.Contains(line, "|") && !strings.Contains(line, ">") {
		return false
	}
	line, _, _ = strings.Cut(line, " #")
	line = strings.TrimRight(strings.TrimSpace(line), "+-123456789")
	return (strings.HasSuffix(line, "|") || strings.HasSuffix(line, ">")) && startsScalar(line[:len(line)-1])
}

// startsScalar reports whether a YAML value may begin after this much of its line.
func startsScalar(before string) bool {
	text := strings.TrimRight(before, " \t")
	if text == "" || strings.ContainsAny(text[len(text)-1:], "[{,") || strings.HasSuffix(text, `":`) {
		return true
	}
	if text == before {
		return false
	}
	word := text[strings.LastIndexAny(text, " \t")+1:]
	return strings.HasSuffix(word, ":") || word == "-" || startsWithAny(word, "!&") && word != "&&" // A tag or an anchor may come first.
}

// yamlCuts reports whether YAML would take a part of the unquoted value text for a comment, an anchor or a tag. It returns
// false in a comment line, and for a value that starts its line, as the author may mean such a value to be YAML itself.
func yamlCuts(cur *cursor, text string) bool {
	isCut := strings.Contains(text, " #") || strings.Contains(text, "\t#") || startsWithAny(text, "#&!") && startsScalar(cur.before())
	if !isCut {
		return false
	}
	start := strings.TrimLeft(cur.before(), " ")
	return start != "" && start[0] != '#'
}

// yamlConverts reports whether YAML would read an unquoted secret as something other than
// its text, such as a number. The secret has only letters, digits and the bytes of bareSafe.
func yamlConverts(cur *cursor, text string) bool {
	first := startsScalar(cur.before())
	last := cur.after() == "" || startsWithAny(cur.after(), " \t\r\n,]}")
	return first && startsWithAny(text, "@:") || last && strings.HasSuffix(text, ":") || first && last && isYAMLValue(text)
}

// yamlWords are the words that some version of YAML does not read as text, in upper or lower case.
var yamlWords = []string{"null", "true", "false", "yes", "no", "y", "n", "on", "off", ".inf", "+.inf", "-.inf", ".nan", "-", "=", "---", "..."}

// isYAMLValue reports whether YAML 1.1 or 1.2 reads a word as a number, a date, a boolean or null.
func isYAMLValue(word string) bool {
	word = strings.ToLower(word)
	return slices.Contains(yamlWords, word) || isYAMLNumber(word) || isYAMLDate(word)
}

// isYAMLNumber reports whether word is a number. In YAML 1.1, 1_000 and 12:30 are numbers too.
func isYAMLNumber(word string) bool {
	word = strings.TrimLeft(word, "+-")
	if !startsWithAny(word, ".0123456789") {
		return false
	}
	word = strings.ReplaceAll(strings.ReplaceAll(word, "_", ""), ":", "")
	if strings.HasPrefix(word, "0x") {
		word += "0p0" // The suffix makes a hex number a float, which may have any number of digits.
	}
	_, floatErr := strconv.ParseFloat(word, 64)
	_, intErr := strconv.ParseUint(word+"0", 0, 64) // The added 0 lets ParseUint take 0o_ and 0b_, which YAML reads as numbers.
	return !errors.Is(floatErr, strconv.ErrSyntax) || intErr == nil
}

func isYAMLDate(word string) bool {
	date, _, _ := strings.Cut(word, "t")
	parts := strings.Split(date, "-")
	return len(parts) == 3 && len(parts[0]) == 4 && len(parts[1]) <= 2 && len(parts[2]) <= 2 && strings.Trim(date, "0123456789-") == ""
}
