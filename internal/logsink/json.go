package logsink

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"unicode/utf8"
)

// childKeyPrefix is put before a "proc" key in a line of JSON from a child, so that the key "proc" in
// tend's output always holds the tag that tend gave the line.
const childKeyPrefix = "child_"

// addJSON adds line to the batch as a JSON object, with the line as its "message". A line that is a
// JSON object already is not wrapped: it gains a "proc" key with the tag, and any "proc" key of its
// own is renamed.
func (b *batch) addJSON(line []byte) {
	object := bytes.Trim(line, " \t\r")
	if len(object) < 2 || object[0] != '{' || !json.Valid(object) || !utf8.Valid(object) {
		b.lines = append(appendEscaped(append(b.lines, b.prefix...), line), "\"}\n"...)
		return
	}
	b.lines = appendAll(b.lines, `{"proc":"`, b.label.Tag, `"`)
	members := bytes.TrimSpace(object[1:])
	if members[0] != '}' {
		b.lines = append(b.lines, ',')
	}
	// Replace each CR with a space. In valid JSON a CR can only be white space, but some parsers
	// would start a new record at it.
	if bytes.IndexByte(members, '\r') >= 0 {
		members = bytes.ReplaceAll(members, []byte("\r"), []byte(" "))
	}
	copied := 0
	for _, key := range keysToRename(members, make([]int, 0, 4)) {
		b.lines = append(append(b.lines, members[copied:key]...), childKeyPrefix...)
		copied = key
	}
	b.lines = append(append(b.lines, members[copied:]...), '\n')
}

// keysToRename finds the top-level keys that need childKeyPrefix, and appends their offsets in
// members to offsets. Those are the keys that some parser would take for "proc", and also
// "child_proc" and the like, so that no renamed key collides with another. If no key looks like
// "proc", it returns nil. members is a valid JSON object without its opening brace.
func keysToRename(members []byte, offsets []int) []int {
	hasProc := false
	atKey := true
	depth := 0
	for i := 0; i < len(members); i++ {
		switch members[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',':
			atKey = depth == 0
		case '"':
			start := i
			for i++; members[i] != '"'; i++ {
				if members[i] == '\\' {
					i++
				}
			}
			if atKey {
				if prefixes, ok := matchProc(members[start : i+1]); ok {
					offsets = append(offsets, start+1)
					hasProc = hasProc || prefixes == 0
				}
			}
			atKey = false
		}
	}
	if !hasProc {
		return nil
	}
	return offsets
}

// matchProc reports whether a JSON string is "proc", in any case and with any escapes, after zero
// or more copies of childKeyPrefix. It also returns how many copies there are.
func matchProc(quoted []byte) (prefixes int, ok bool) {
	key := quoted[1 : len(quoted)-1]
	if bytes.Contains(key, []byte(`\u`)) {
		var decoded string
		json.Unmarshal(quoted, &decoded) // The caller has validated the string.
		key = []byte(decoded)
	}
	for ; bytes.HasPrefix(key, []byte(childKeyPrefix)); prefixes++ {
		key = key[len(childKeyPrefix):]
	}
	return prefixes, bytes.EqualFold(key, []byte("proc"))
}

// appendEscaped appends text, escaped for the inside of a JSON string. encoding/json is not used, as
// it would allocate for each line.
func appendEscaped(b, text []byte) []byte {
	const hex = "0123456789abcdef"
	for {
		n := plainLength(text)
		b = append(b, text[:n]...)
		text = text[n:]
		if len(text) == 0 {
			return b
		}
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r == '\t':
			b = append(b, `\t`...)
		case r < ' ':
			b = append(b, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			b = utf8.AppendRune(b, r) // A byte that is not UTF-8 becomes U+FFFD.
		}
		text = text[size:]
	}
}

// plainLength counts the leading bytes that are ASCII and need no escape,
// eight at a time while it can.
func plainLength(text []byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		// The four terms set a high bit if a byte is not ASCII, is below a space, is a quote or is
		// a backslash. A subtraction sets that bit when it borrows, and the XOR turns a match into
		// zero.
		x := binary.LittleEndian.Uint64(text[n:])
		if (x|(x-ones*' ')|((x^ones*'"')-ones)|((x^ones*'\\')-ones))&highs != 0 {
			break
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] < utf8.RuneSelf && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}
