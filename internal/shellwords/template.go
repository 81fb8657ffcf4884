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
	Secrets []string                // These are the values of the secrets.
	Missing func(name string) error // It returns the error for a use of a secret that has no value.
	Dest    string                  // The result's path gives the format.

	// HasSecret says whether Fill has written one.
	HasSecret bool

	scanner
	encoder
	source          string
	inComment       bool            // The current line starts with # or ;.
	braced, escaped map[string]bool // These names follow a ${, and a $${. They are listed when first needed.
	unbraced        []string        // These were filled in though they had no braces.
	left            []string        // These may have been meant as variables, and are still text.
	uses            []use           // These are the uses of secrets that have no value.
}

// A use is a mention of a variable in a template.
type use struct {
	part
	line      int
	inComment bool // Its line starts with # or ;.
}

// Fill returns text with its variables filled in, each encoded for its place.
// One that is unset and has no default is an error. Every error starts with the
// number of its line.
func (t *Template) Fill(text string) (string, error) {
	t.source = text
	t.encoder = encoder{secrets: t.Secrets, inFile: true, format: formatOf(t.Dest, text)}
	var spellings []string // A variable may be built from a secret, as a database's URL is, and another from that.
	for _, secret := range t.Secrets {
		for _, spelling := range Spellings(secret) {
			spellings = append(spellings, Spellings(spelling)...)
		}
	}
	slices.Sort(spellings)
	spellings = slices.Compact(spellings)
	x := expansion{lookup: t.Lookup, secrets: t.Secrets, limit: MaxFilled, hold: true}
	var out strings.Builder
	out.Grow(len(text))
	for line := range strings.Lines(text) {
		t.number++
		if err := t.fillLine(&out, line, &x); err != nil {
			return "", fmt.Errorf("%d: %w", t.number, err)
		}
		t.HasSecret = t.HasSecret || slices.ContainsFunc(x.held, func(v heldValue) bool { return holdsAny(v.text, spellings) })
	}
	optional := map[string]bool{}
	for _, u := range t.uses {
		_, isSet := t.Lookup(u.name)
		// A line that has been commented out must not let a server start with no password.
		optional[u.name] = optional[u.name] || u.isOptional(isSet) && !u.inComment
	}
	for _, u := range t.uses {
		if _, isSet := t.Lookup(u.name); !optional[u.name] && !u.isOptional(isSet) {
			return "", fmt.Errorf("%d: %w", u.line, t.Missing(u.name))
		}
	}
	return out.String(), nil
}

// fillLine takes one line at a time, or a forgotten } would swallow the text up to the next.
// The lines share x, for its buffers.
func (t *Template) fillLine(out *strings.Builder, line string, x *expansion) error {
	if t.format.yaml {
		t.block.enter(line)
	}
	t.inComment = startsWithAny(strings.TrimLeft(line, " \t"), "#;")
	x.field = slices.Grow(x.field[:0], len(line))
	x.held = x.held[:0]
	x.size = 0
	for t.rest = line; t.rest != ""; {
		p := t.part("$")
		if t.err != nil {
			return t.err
		}
		if err := x.part(p); err != nil {
			return err
		}
	}
	if x.unset != "" {
		return fmt.Errorf("$%s is %w; set it, or write ${%[1]s:-default}, or $${%[1]s} to keep it as text", x.unset, ErrUnset)
	}
	if err := t.writeLine(out, x.field, x.held); err != nil {
		return err
	}
	if out.Len() > MaxFilled {
		return fmt.Errorf("its variables expand to more than %d MiB", MaxFilled>>20)
	}
	return nil
}

// Notice says what Fill has done that the template's author may not expect, or returns "".
func (t *Template) Notice() string {
	var parts []string
	add := func(what string, items []string) {
		if items != nil {
			parts = append(parts, what+": "+phrase.List(items))
		}
	}
	add("filled in without braces", t.unbraced)
	add("left as text", t.left)
	add("encoded", t.encoded)
	add("taken as encoded already", t.preEncoded)
	return strings.Join(parts, "; ")
}

// part reads one variable, or text up to the next byte of end, which holds $.
func (t *Template) part(end string) (p part) {
	switch {
	case !t.at("$"):
		p.text = t.takeUntil(end)
	case t.accept("$${"):
		p.text = "${"
		t.noteEnvsubstEscape()
	case t.accept("${$}"):
		p.text = "$"
	case t.accept("$$"):
		p.text = "$$"
	case t.at("${"):
		p = t.bracedPart()
	default:
		p = t.unbracedPart()
	}
	if t.Missing(p.name) != nil { // A missing secret gives nothing here. Fill decides at the end whether it was optional.
		t.uses = append(t.uses, use{p, t.number, t.inComment})
		p.op = cmp.Or(p.op, '-')
	}
	return p
}

// noteEnvsubstEscape notes the rest of $${q}host, which under envsubst gives $host.
func (t *Template) noteEnvsubstEscape() {
	name := t.rest[:nameLength(t.rest)]
	if after, ok := strings.CutPrefix(t.rest[len(name):], "}"); ok && nameLength(after) > 0 {
		note(&t.left, fmt.Sprintf("$${%s}%s (for $%[2]s, write ${$}%[2]s)", name, after[:nameLength(after)]))
	}
}

// unbracedPart reads $NAME. That belongs to the file, as nginx's $host does, unless the name
// is upper-case and set. A file that writes ${NAME} too has a variable of its own by that
// name, as PHP does, but not inside a ${…}. Where the format may have no variables, a secret's
// name is refused, as it would become the password.
func (t *Template) unbracedPart() part {
	text := t.take(1 + nameLength(t.rest[1:]))
	name := text[1:]
	if !isUpper(name) {
		return part{text: text}
	}
	if t.isKnown(name) && (t.depth > 0 || !t.isBraced(name)) {
		note(&t.unbraced, text)
		return part{name: name}
	}
	value, _ := t.Lookup(name)
	mayBeItsOwn := t.format.hasVariables || t.escaped[name]
	if !mayBeItsOwn && (t.Missing(name) != nil || slices.Contains(t.Secrets, value)) {
		t.fail("$%s is a secret, and has braces elsewhere in the file; write ${%[1]s} for its value, or ${$}%[1]s to keep it as text", name)
	}
	note(&t.left, text)
	return part{text: text}
}

func (t *Template) isBraced(name string) bool {
	if t.braced == nil {
		t.braced, t.escaped = map[string]bool{}, map[string]bool{}
		for before, rest, ok := strings.Cut(t.source, "${"); ok; before, rest, ok = strings.Cut(rest, "${") {
			name := rest[:nameLength(rest)]
			t.braced[name] = true
			if strings.HasSuffix(before, "$") {
				t.escaped[name] = true
			}
		}
	}
	return t.braced[name]
}

// bracedPart reads what starts with ${. That belongs to the file, as nginx's ${host} and
// ${log-level} do, unless its name is upper-case, is all of it and set, or has a filter, :-, :+ or :?.
func (t *Template) bracedPart() (p part) {
	start := t.rest
	t.take(len("${"))
	wellFormed := t.parameter(&p)
	switch upper := isUpper(p.name); {
	case wellFormed && (upper || p.colon || p.filter != noFilter || p.op == 0 && t.isKnown(p.name)):
		t.enclosed("${", "}", func() { p.arg = t.argument() })
	case upper && !t.at("."): // JavaScript has ${JSON.stringify(a)}.
		t.fail("%s; write $${ to keep it as text", t.whyMalformed())
	default:
		shown, _, _ := strings.Cut(phrase.OneLine(start[:min(len(start), 32)]), "}")
		note(&t.left, shown+"}")
		t.rest = start
		return part{text: t.take(1)}
	}
	return p
}

func (t *Template) isKnown(name string) bool {
	_, set := t.Lookup(name)
	return set || t.Missing(name) != nil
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
		w = append(w, t.part("{}$"))
	}
	return w
}

// note adds to a list for a notice, which needs no more than a few.
func note(list *[]string, item string) {
	if len(*list) < 100 && !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}
