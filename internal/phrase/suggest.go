package phrase

import (
	"fmt"
	"strings"
)

// Nearest returns the candidate closest to word, or "" if none is close enough to be what was meant. It allows one typo for
// every four letters, at least one and at most three, but none in a word of one letter. It ignores case.
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(word)
	maxTypos := min(max(len(word)/4, 1), len(word)-1, 3)
	nearest, least := "", maxTypos+1
	for _, candidate := range candidates {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= least {
			continue
		}
		if d := distance(word, strings.ToLower(candidate)); d < least {
			nearest, least = candidate, d
		}
	}
	return nearest
}

// Hint returns a suffix for an error message about an unknown word. The suffix suggests the nearest candidate, or else lists
// all the candidates if there are at most 12. Otherwise it is empty.
func Hint(word string, candidates []string) string {
	if nearest := Nearest(word, candidates); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	if len(candidates) == 0 || len(candidates) > 12 {
		return ""
	}
	return "; choose from " + strings.Join(candidates, ", ")
}

// distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn a into b.
func distance(a, b string) int {
	// Only the last three rows of the table of distances are kept.
	older := make([]int, len(b)+1)
	above := make([]int, len(b)+1)
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, above, row = above, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = min(above[j], row[j-1], above[j-1]) + 1
			if a[i-1] == b[j-1] {
				row[j] = above[j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
