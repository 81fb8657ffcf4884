package logsink

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"unicode/utf8"
)

// ownKeyPrefix goes before a child's own proc key, so that proc is always the true tag.
const ownKeyPrefix = "child_"

// addJSON makes line the message of an object. If it is an object already, it
// only gains a proc.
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
	if bytes.IndexByte(members, '\r') >= 0 { // only white space here, but some readers would start a new record
		members = bytes.ReplaceAll(members, []byte("\r"), []byte(" "))
	}
	copied := 0
	for _, key := range keysToRename(members, make([]int, 0, 4)) {
		b.lines = append(append(b.lines, members[copied:key]...), ownKeyPrefix...)
		copied = key
	}
	b.lines = append(append(b.lines, members[copied:]...), '\n')
}

// keysToRename appends the offset of each key that some parser would take for
// proc. If there is one, keys that have ownKeyPrefix already are listed too, so
// that none is overwritten. members is a valid object without its first brace.
func keysToRename(members []byte, offsets []int) []int {
	hasProc, atKey, depth := false, true, 0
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
					offsets, hasProc = append(offsets, start+1), hasProc || prefixes == 0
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

// matchProc reports whether a JSON string is proc, in any case and spelling,
// behind some number of ownKeyPrefix.
func matchProc(quoted []byte) (prefixes int, ok bool) {
	key := quoted[1 : len(quoted)-1]
	if bytes.Contains(key, []byte(`\u`)) {
		var decoded string
		json.Unmarshal(quoted, &decoded) // it is valid
		key = []byte(decoded)
	}
	for ; bytes.HasPrefix(key, []byte(ownKeyPrefix)); prefixes++ {
		key = key[len(ownKeyPrefix):]
	}
	return prefixes, bytes.EqualFold(key, []byte("proc"))
}

// appendEscaped appends text as the inside of a JSON string. encoding/json
// would allocate for each line.
func appendEscaped(b, text []byte) []byte {
	const hex = "0123456789abcdef"
	for {
		n := plainLength(text)
		b, text = append(b, text[:n]...), text[n:]
		if len(text) == 0 {
			return b
		}
		switch r, size := utf8.DecodeRune(text); {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r == '\t':
			b = append(b, `\t`...)
		case r < ' ':
			b = append(b, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			b, text = utf8.AppendRune(b, r), text[size-1:] // U+FFFD for a byte that is not UTF-8
		}
		text = text[1:]
	}
}

// plainLength counts the leading bytes that are ASCII and need no escape,
// eight at a time while it can.
func plainLength(text []byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		// A subtraction sets a byte's high bit if the byte was below what is taken from it.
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
