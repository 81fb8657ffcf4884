package shellwords

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tend/internal/phrase"
)

// MaxFilled is the most that Fill returns.
const MaxFilled = 4 << 20

// A Template is one filling in of a file's variables.
type Template struct {
	Lookup  Lookup
	Secrets []string
	Format  string // the destination's extension, such as ".json"

	// Fill sets these.
	HasSecret bool
	Bare      []string // what was filled in though it had no braces
	Left      []string // what may have been meant as a variable, and is still text

	scanner
	braced map[string]bool // the names that follow a ${
}

// Fill returns text with its variables filled in, each encoded for its place.
// One that is unset and has no default is an error. Every error starts with the
// number of its line.
func (t *Template) Fill(text string) (string, error) {
	t.braced = map[string]bool{}
	for _, rest := range strings.Split(text, "${")[1:] {
		t.braced[rest[:nameLength(rest)]] = true
	}
	var out strings.Builder
	number := 0
	for line := range strings.Lines(text) {
		number++
		filled, err := t.fillLine(line)
		if out.WriteString(filled); out.Len() > MaxFilled {
			err = fmt.Errorf("its variables expand to more than %d MiB", MaxFilled>>20)
		}
		if err != nil {
			return "", fmt.Errorf("%d: %w", number, err)
		}
	}
	return out.String(), nil
}

// fillLine takes one line at a time, or a forgotten } would swallow the text up to the next.
func (t *Template) fillLine(line string) (string, error) {
	if !strings.Contains(line, "$") {
		return line, nil
	}
	x := expansion{lookup: t.Lookup, limit: MaxFilled, hold: true}
	for t.rest = line; t.rest != ""; {
		p := t.part("")
		if err := cmp.Or(t.err, x.part(p)); err != nil {
			return "", err
		}
	}
	if x.unset != "" {
		return "", fmt.Errorf("$%s is %w; set it, or write ${%[1]s:-default}, or $${%[1]s} to keep it as text", x.unset, ErrUnset)
	}
	for _, v := range x.held {
		for _, secret := range t.Secrets { // which a variable may be built from, as a database URL is
			t.HasSecret = t.HasSecret || holdsAny(v.text, []string{secret, PercentEncode(secret)})
		}
	}
	return x.encode(t.Secrets, &quoting{format: t.Format})
}

// part reads one variable, or text up to the next one or a byte of end.
func (t *Template) part(end string) (p part) {
	switch {
	case t.accept("$${"):
		p.text = "${"
	case t.accept("${$}"):
		p.text = "$"
	case t.accept("$$"):
		p.text = "$$"
	case t.at("${"):
		return t.bracedPart()
	case t.at("$"):
		p.text = t.take(1 + nameLength(t.rest[1:]))
		if name := p.text[1:]; isUpper(name) {
			if _, set := t.Lookup(name); set && !t.braced[name] {
				note(&t.Bare, p.text)
				return part{name: name}
			}
			note(&t.Left, p.text)
		}
	default:
		p.text = t.takeUntil(end + "$")
	}
	return p
}

// bracedPart reads what starts with ${. That belongs to the file, as nginx's
// ${host} does, unless its name is upper-case or set, or it has :-, :+ or :?.
func (t *Template) bracedPart() (p part) {
	start := t.rest
	t.take(len("${"))
	wellFormed := t.parameter(&p, true)
	_, set := t.Lookup(p.name)
	switch documented := p.colon || p.raw; {
	case wellFormed && documented, wellFormed && (set || isUpper(p.name)):
		t.enclosed("${", "}", func() { p.arg = t.argument() })
	case isUpper(p.name) && !t.at("."): // as JavaScript's ${JSON.stringify(a)} has
		t.fail("${ does not start a variable; write $${ to keep it as text")
	default:
		shown, _, _ := strings.Cut(phrase.OneLine(start[:min(len(start), 32)]), "}")
		note(&t.Left, shown+"}")
		t.rest = start
		return part{text: t.take(1)}
	}
	return p
}

// argument reads the x of ${V:-x}, in which braces pair up.
func (t *Template) argument() (w word) {
	for open := 0; t.before("}") || t.at("}") && open > 0; {
		switch t.rest[0] {
		case '{':
			open++
		case '}':
			open--
		}
		w = append(w, t.part("{}"))
	}
	return w
}

// note adds to a list for a notice, which needs no more than a few.
func note(list *[]string, item string) {
	if len(*list) < 100 && !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}
