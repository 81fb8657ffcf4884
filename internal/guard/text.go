package guard

import (
	"errors"
	"strings"

	"tend/internal/phrase"
)

// MaxTextSize is the largest size of a Procfile or an env file, in bytes.
const MaxTextSize = 1 << 20

// AsText takes the data and the error of a read, and returns the text with Unix newlines and no byte order marks. It refuses
// data that is over MaxTextSize or has a NUL byte. It returns the read's error without its path.
func AsText(data string, err error) (string, error) {
	switch {
	case err != nil:
		return "", phrase.WithoutPath(err)
	case len(data) > MaxTextSize:
		return "", errors.New("over the limit of 1 MiB")
	case strings.Contains(data, "\x00"):
		return "", errors.New("not UTF-8 text (saved as UTF-16?); save it as UTF-8")
	}
	text := strings.ReplaceAll(data, "\r\n", "\n")
	text = strings.ReplaceAll(text, "\r", "\n")
	text = strings.ReplaceAll(text, "\n\ufeff", "\n") // Files that were concatenated may have a byte order mark at the start of each part.
	return strings.TrimPrefix(text, "\ufeff"), nil
}
