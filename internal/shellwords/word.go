// Package shellwords reads simple commands as sh would, and the variables in
// commands, settings, .env files and templates. It knows nothing of processes.
//
// Text is parsed once and expanded later, so a variable's value is never read
// as syntax. No error holds a variable's value.
package shellwords

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Lookup returns a variable's value, and whether it is set.
type Lookup func(name string) (value string, ok bool)

// ErrUnset is wrapped by each error that setting a variable would mend.
var ErrUnset = errors.New("not set")

// maxExpansion is more than execve takes in one string. It stops a few lines
// of A=${A}${A} from using up memory.
const maxExpansion = 1 << 20

// A word is literal text and variables, in the order written.
type word []part

// A part is literal text if name is empty, and else a variable.
type part struct {
	text   string
	name   string
	quoted bool // A quoted part is not split into fields.
	op     byte // The operator of ${name-arg} and its like is '-', '+' or '?'.
	colon  bool // With a colon, op treats an empty variable as unset.
	arg    word
	filter filter
	ifSet  bool // If ifSet is true, an unset variable gives the text $name, as $NAME does in an env file.
}

// An expansion collects the fields that words expand to.
type expansion struct {
	lookup  Lookup
	split   bool // If split is set, unquoted blanks end a field, as they do between a command's arguments.
	fields  []string
	field   []byte
	begun   bool // The current field exists, though it may be empty.
	size    int  // This counts the bytes produced so far, up to maxSize.
	maxSize int
	unset   string // This names the first variable that was unset and had no default.

	// If encodes is set, a value that may need encoding goes into insertions, and field gets a
	// placeholder for it. The encoder can then judge each value's place by the author's text alone.
	encodes    bool
	insertions []insertion
	variables  map[variable]*variable // Each variable is stored once, however often it is inserted.
	secrets    []string
}

func (x *expansion) word(w word) error {
	for _, p := range w {
		if err := x.part(p); err != nil {
			return err
		}
	}
	return nil
}

func (x *expansion) part(p part) error {
	if p.name == "" {
		return x.text(p.text, p.quoted)
	}
	if p.filter != noFilter && x.encodes {
		return x.filtered(p)
	}
	value, set := x.lookup(p.name)
	set = set && (value != "" || !p.colon)
	switch {
	case p.ifSet && !set:
		return x.text("$"+p.name, p.quoted)
	case p.op == 0 && !set:
		x.unset = cmp.Or(x.unset, p.name)
	case p.op == '-' && !set, p.op == '+' && set:
		return x.word(p.arg)
	case p.op == '?' && !set:
		if advice := p.arg.literal(); advice != "" {
			return fmt.Errorf("$%s is %w: %s", p.name, ErrUnset, advice)
		}
		return fmt.Errorf("$%s is %w", p.name, ErrUnset)
	case x.encodes && !x.needsNoEncoding(value):
		return x.insert(p, value)
	}
	return x.text(value, p.quoted)
}

// needsNoEncoding reports whether a value can stand anywhere as it is, and adds no quote or
// URL syntax to its line. Most values can, so their place need not be worked out.
func (x *expansion) needsNoEncoding(value string) bool {
	return hasOnly(value, "._-") && !holdsAny(value, x.secrets)
}

// insert puts a placeholder in the field, and keeps the value for the encoder.
func (x *expansion) insert(p part, text string) error {
	v := variable{name: p.name, text: text, filter: p.filter}
	if x.variables[v] == nil {
		if x.variables == nil {
			x.variables = map[variable]*variable{}
		}
		x.variables[v] = new(v)
	}
	x.insertions = append(x.insertions, insertion{x.variables[v], len(x.field)})
	x.field = append(x.field, placeholder)
	return x.grow(len(text))
}

// filtered inserts all that p expands to as one value, so that p's filter covers a default too.
func (x *expansion) filtered(p part) error {
	unfiltered := p
	unfiltered.filter = noFilter
	inner := expansion{lookup: x.lookup, secrets: x.secrets, maxSize: x.maxSize, encodes: true}
	text, err := inner.value(word{unfiltered})
	if err != nil {
		return err
	}
	x.unset = cmp.Or(x.unset, inner.unset)
	return x.insert(p, text)
}

// value returns what w gives as one string, with each variable encoded for its place.
func (x *expansion) value(w word) (string, error) {
	if err := x.word(w); err != nil {
		return "", err
	}
	var out strings.Builder
	if err := (&encoder{secrets: x.secrets}).writeLine(&out, x.field, x.insertions); err != nil {
		return "", err
	}
	return out.String(), nil
}

// grow counts n more bytes against the limit.
func (x *expansion) grow(n int) error {
	x.size += n
	if x.size > x.maxSize {
		return fmt.Errorf("its variables expand to more than %d MiB", x.maxSize>>20)
	}
	return nil
}

func (x *expansion) text(s string, quoted bool) error {
	if err := x.grow(len(s)); err != nil {
		return err
	}
	if quoted || !x.split {
		x.field = append(x.field, s...)
		x.begun = true
		return nil
	}
	for i := range len(s) {
		if isBlank(s[i]) || s[i] == '\n' {
			x.endField()
		} else {
			x.field = append(x.field, s[i])
			x.begun = true
		}
	}
	return nil
}

func (x *expansion) endField() {
	if x.begun {
		x.fields = append(x.fields, string(x.field))
	}
	x.field, x.begun = x.field[:0], false
}

// literal returns w without its quotes, with each variable left as $NAME.
func (w word) literal() string {
	var b strings.Builder
	for i := range w {
		b.WriteString(w.literalAt(i))
	}
	return b.String()
}

// literalAt returns part i of w as text. It writes a variable as $name, or as ${name} if the text after it would read as more
// of the name.
func (w word) literalAt(i int) string {
	switch name := w[i].name; {
	case name == "":
		return w[i].text
	case i+1 < len(w) && nameLength(name+w[i+1].text) > len(name):
		return "${" + name + "}"
	default:
		return "$" + name
	}
}
