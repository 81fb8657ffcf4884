package prepare

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"tend/internal/phrase"
	"tend/internal/shellwords"
)

const (
	masked = "***"

	// shortest is the length from which a secret is masked even inside a word. Masking a shorter
	// one there would blot out parts of ordinary words, and so give the secret away.
	shortest = 4

	// maxSecretBytes is how many bytes of secrets a Masker holds before it forgets the oldest. Small secrets (see smallSecret) and
	// large ones each have a limit of this size, so that no large secret pushes a small one out.
	maxSecretBytes = 2 << 20

	// smallSecret is the size, in bytes, up to which a secret is small. Towards maxSecretBytes,
	// each small secret counts as this many bytes.
	smallSecret = 2 << 10
)

// A Masker hides secrets in text. The zero value knows of none. It is not safe
// for concurrent use.
type Masker struct {
	secrets []maskedValue // The newest secret comes first.
}

// A maskedValue is one secret, with the texts to search for.
type maskedValue struct {
	value string
	forms []string // forms are the ways in which a message may spell the value, or one of its lines.
	words []string // words has the value's words, if it has several, for MaskOutput. Words under shortest bytes are left out.
	size  int
}

// Add makes the Masker hide these values, as well as those that it knows.
func (m *Masker) Add(secrets ...string) {
	for _, value := range secrets {
		var s maskedValue
		if i := slices.IndexFunc(m.secrets, func(s maskedValue) bool { return s.value == value }); i >= 0 {
			s = m.secrets[i]
			m.secrets = slices.Delete(m.secrets, i, i+1)
		} else {
			s = newMaskedValue(value)
		}
		m.secrets = slices.Insert(m.secrets, 0, s)
		m.forgetOldest()
	}
}

// forgetOldest drops the secrets beyond maxSecretBytes. It keeps the newest large one, whatever its size.
func (m *Masker) forgetOldest() {
	var smallBytes, largeBytes int
	m.secrets = slices.DeleteFunc(m.secrets, func(s maskedValue) bool {
		if s.size <= smallSecret {
			smallBytes += smallSecret
			return smallBytes > maxSecretBytes
		}
		isNewest := largeBytes == 0
		largeBytes += s.size
		return !isNewest && largeBytes > maxSecretBytes
	})
}

func newMaskedValue(value string) maskedValue {
	s := maskedValue{value: value, size: len(value)}
	add := func(text string) {
		for _, form := range []string{text, phrase.OneLine(text)} {
			quoted := strconv.Quote(form)
			s.forms = append(s.forms, form, quoted[1:len(quoted)-1])
		}
	}
	add(strings.TrimSpace(value))
	s.forms = append(s.forms, shellwords.Spellings(value)[1:]...)
	// The secret is also masked as Go's JSON encoder spells it, which escapes more characters than tend's json filter does.
	asJSON, _ := json.Marshal(value)
	s.forms = append(s.forms, string(asJSON[1:len(asJSON)-1]))
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if len(line) >= shortest { // A short line of a secret, such as a lone brace, is not masked by itself.
			add(line)
		}
	}
	if words := strings.Fields(value); len(words) > 1 {
		s.words = slices.DeleteFunc(words, func(word string) bool { return len(word) < shortest })
	}
	slices.Sort(s.forms)
	s.forms = slices.Compact(s.forms)
	s.forms = slices.DeleteFunc(s.forms, func(form string) bool { return form == "" })
	s.forms = slices.Clone(s.forms) // The slice is cloned to free the memory that the removed duplicates took.
	for _, form := range slices.Concat(s.forms, s.words) {
		const stringHeader = 16
		s.size += stringHeader + len(form)
	}
	return s
}

// Mask returns text with *** in place of each URL's password, each secret, and each line of a secret. It also masks the start
// of a secret that the end of the text cuts short. A secret of under four bytes is masked only where it is a word of its own.
func (m *Masker) Mask(text string) string { return m.mask(text, false) }

// MaskOutput is like Mask, for what a program has printed. It also hides each word of a secret that is not too short, as a
// shell splits an unquoted $SECRET into words. Mask does not do so, because tend's own messages are known texts,
// in which a masked word could be guessed.
func (m *Masker) MaskOutput(text string) string { return m.mask(text, true) }

func (m *Masker) mask(text string, words bool) string {
	if len(m.secrets) == 0 {
		return phrase.HidePasswords(text)
	}
	// All secrets are found before any is replaced, as they may overlap.
	hidden := make([]bool, len(text))
	for _, s := range m.secrets {
		for _, form := range s.forms {
			markForm(hidden, text, form)
		}
		if words {
			for _, word := range s.words {
				markForm(hidden, text, word)
			}
		}
	}
	var out strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			out.WriteString(masked)
		}
	}
	return phrase.HidePasswords(out.String())
}

// markForm finds each occurrence of form, which is one spelling of a secret, in text, and sets hidden for its bytes. An
// occurrence that the end of the text cuts short counts too.
func markForm(hidden []bool, text, form string) {
	// cut is the length of text without what may follow a place where it was cut off: half a character, an ellipsis or a closing
	// quote. A partial match that reaches cut counts as a secret that was cut short.
	cut := len(strings.TrimRight(text, "\ufffd?….\"') \r\n"))
	head := form[:min(len(form), shortest)]
	marked := 0 // marked is the offset up to which hidden has been set, so that overlapping matches do not set it again.
	for start := 0; ; start++ {
		skip := strings.Index(text[start:], head)
		if skip < 0 {
			return
		}
		start += skip
		end := start + len(head)
		for end < len(text) && end-start < len(form) && text[end] == form[end-start] {
			end++
		}
		differs := end-start < len(form) && end < cut
		if differs || len(form) < shortest && !isWord(text, start, end) {
			continue
		}
		for i := max(marked, start); i < end; i++ {
			hidden[i] = true
		}
		marked = max(marked, end)
	}
}

// isWord reports whether no letter or digit adjoins text[start:end].
func isWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return !unicode.In(before, unicode.Letter, unicode.Digit) && !unicode.In(after, unicode.Letter, unicode.Digit)
}

// mask returns err with no secret in its text.
func (s *setup) mask(err error) error {
	var m Masker
	m.Add(s.Secrets...)
	return &maskedError{text: m.Mask(err.Error()), cause: err}
}

// A maskedError wraps an error, and replaces its text with one that shows no secret.
type maskedError struct {
	text  string
	cause error
}

func (e *maskedError) Error() string { return e.text }
func (e *maskedError) Unwrap() error { return e.cause }
