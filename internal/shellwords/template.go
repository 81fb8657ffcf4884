package shellwords

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tend/internal/phrase"
)

// MaxFilled is the most bytes that Fill returns.
const MaxFilled = 4 << 20

// A Template fills in the variables of one file. It is used once.
type Template struct {
	Lookup  Lookup
	Secrets []string                // Secrets holds the values of the entry's secrets, not their names.
	Missing func(name string) error // Missing returns an error if name is a secret with no value, and else nil.
	Dest    string                  // The name of the output file decides its format.

	// Fill sets HasSecret if its result holds a secret.
	HasSecret bool

	scanner
	encoder
	source      string
	inComment   bool            // The current line starts with # or ;.
	braced      map[string]bool // braced has the names that follow a ${ in the source.
	missingUses []use           // Fill checks these mentions of missing secrets at its end.

	// Notice reports the variables that were filled in without braces, and what looked
	// like a variable but was left as text.
	unbraced, leftAsText []string
}

// A use is a mention of a variable in a template.
type use struct {
	part
	line      int
	inComment bool // inComment says that the line starts with # or ;.
}

// Fill returns text with its variables filled in, each encoded for its place. A ${NAME} that is unset and has no default is an
// error. Every error starts with the number of its line.
func (t *Template) Fill(text string) (string, error) {
	t.source = text
	t.encoder = encoder{secrets: t.Secrets, inFile: true, format: formatOf(t.Dest, text)}
	// List each secret's plain, encoded and twice-encoded forms, to detect it for HasSecret. A secret is encoded twice if, say,
	// it is put into a database's URL, and that URL is encoded into another variable.
	var spellings []string
	for _, secret := range t.Secrets {
		for _, spelling := range Spellings(secret) {
			spellings = append(spellings, Spellings(spelling)...)
		}
	}
	slices.Sort(spellings)
	spellings = slices.Compact(spellings)
	x := expansion{lookup: t.Lookup, secrets: t.Secrets, maxSize: MaxFilled, encodes: true}
	var out strings.Builder
	out.Grow(len(text))
	for line := range strings.Lines(text) {
		t.lineNumber++
		if err := t.fillLine(&out, line, &x); err != nil {
			return "", fmt.Errorf("%d: %w", t.lineNumber, err)
		}
		t.HasSecret = t.HasSecret || slices.ContainsFunc(x.insertions, func(v insertion) bool { return holdsAny(v.text, spellings) })
	}
	optional := map[string]bool{}
	for _, u := range t.missingUses {
		_, isSet := t.Lookup(u.name)
		// One ${V:-x} or ${V:+x} makes a secret optional in the whole file. A mention in a comment line does not count, or a
		// comment could let a server start with no password.
		optional[u.name] = optional[u.name] || u.isOptional(isSet) && !u.inComment
	}
	for _, u := range t.missingUses {
		if _, isSet := t.Lookup(u.name); !optional[u.name] && !u.isOptional(isSet) {
			return "", fmt.Errorf("%d: %w", u.line, t.Missing(u.name))
		}
	}
	return out.String(), nil
}

// fillLine fills in one line and writes it to out. A ${…} must end on its line, or a forgotten } would swallow the text up to
// the next }. All lines use the same x, so that its buffers are reused.
func (t *Template) fillLine(out *strings.Builder, line string, x *expansion) error {
	if t.format.yaml {
		t.block.enter(line)
	}
	t.inComment = startsWithAny(strings.TrimLeft(line, " \t"), "#;")
	x.field = slices.Grow(x.field[:0], len(line))
	x.insertions = x.insertions[:0]
	x.size = 0
	t.rest = line
	for t.rest != "" {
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
	if err := t.writeLine(out, x.field, x.insertions); err != nil {
		if t.inComment {
			return fmt.Errorf("%w; if the line is a comment, write $${ to keep the variable as text", err)
		}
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
	add("left as text", t.leftAsText)
	add("encoded", t.encoded)
	add("taken as encoded already", t.preEncoded)
	return strings.Join(parts, "; ")
}

// part reads one variable, or text up to the next byte of end. end must include $.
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
		t.missingUses = append(t.missingUses, use{p, t.lineNumber, t.inComment})
		p.op = cmp.Or(p.op, '-')
	}
	return p
}

// noteEnvsubstEscape adds a notice if the $${ just taken goes on with a name, a } and another name, as in $${q}host. Users of
// envsubst write that to get $host, but tend gives ${q}host.
func (t *Template) noteEnvsubstEscape() {
	name := t.rest[:nameLength(t.rest)]
	if after, ok := strings.CutPrefix(t.rest[len(name):], "}"); ok && nameLength(after) > 0 {
		note(&t.leftAsText, fmt.Sprintf("$${%s}%s (for $%[2]s, write ${$}%[2]s)", name, after[:nameLength(after)]))
	}
}

// unbracedPart reads $NAME. It is a variable only if the name is upper-case, and is set or is a secret, so nginx's $host stays
// text. If the file also writes ${NAME}, then a $NAME outside any ${…} stays text too, as it is probably a variable of the
// file's own language, such as PHP. In that case, if NAME is a secret and the format is not known to have variables,
// unbracedPart fails, because the text "$NAME" would become the password.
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
	isSecret := t.Missing(name) != nil || slices.Contains(t.Secrets, value)
	if isSecret && !t.format.hasVariables {
		t.fail("$%s is a secret, and has braces elsewhere in the file; write ${%[1]s} for its value, or ${$}%[1]s to keep it as text", name)
	}
	note(&t.leftAsText, text)
	return part{text: text}
}

// isBraced reports whether the source has name after a ${ anywhere, as in ${NAME} or $${NAME}.
func (t *Template) isBraced(name string) bool {
	if t.braced == nil {
		t.braced = map[string]bool{}
		for _, rest, ok := strings.Cut(t.source, "${"); ok; _, rest, ok = strings.Cut(rest, "${") {
			t.braced[rest[:nameLength(rest)]] = true
		}
	}
	return t.braced[name]
}

// bracedPart reads what starts with ${. It is a variable if its name is upper-case, if it has
// a filter, :-, :+ or :?, or if it is just the name of a variable that is set. Anything else
// stays text, such as nginx's ${host} or ${log-level}.
func (t *Template) bracedPart() (p part) {
	start := t.rest
	t.take(len("${"))
	wellFormed := t.parameter(&p)
	switch upper := isUpper(p.name); {
	case wellFormed && (upper || p.colon || p.filter != noFilter || p.op == 0 && t.isKnown(p.name)):
		t.enclosed("${", "}", func() { p.arg = t.argument() })
	case upper && !t.at("."):
		// A malformed ${ with an upper-case name is an error, unless a dot follows the name. JavaScript's ${JSON.stringify(a)}
		// must stay text.
		t.fail("%s; write $${ to keep it as text", t.whyMalformed())
	default:
		shown, _, _ := strings.Cut(phrase.OneLine(start[:min(len(start), 32)]), "}")
		note(&t.leftAsText, shown+"}")
		t.rest = start
		return part{text: t.take(1)}
	}
	return p
}

func (t *Template) isKnown(name string) bool {
	_, set := t.Lookup(name)
	return set || t.Missing(name) != nil
}

// argument reads the x of ${V:-x}, up to the closing }. Braces inside x are matched in pairs, so x may hold {…}.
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

// note adds a new item to a list for Notice. The list is bounded, as a notice shows only a few.
func note(list *[]string, item string) {
	if len(*list) < 100 && !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}
