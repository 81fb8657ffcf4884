package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// show prints a text, and aligns the columns that its tabs separate.
func show(format string, args ...any) error {
	table := newTable(os.Stdout)
	fmt.Fprintf(table, format, args...)
	return table.Flush()
}

// align pads the cells of rows so that their columns line up, and returns a line for each row.
func align(rows [][]string) (lines []string) {
	var text bytes.Buffer
	table := newTable(&text)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	table.Flush()
	for line := range strings.Lines(text.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

func orDash(n int) string {
	if n == 0 {
		return "-"
	}
	return strconv.Itoa(n)
}

func printJSON(v any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	return out.Encode(v)
}

// quoteOutput indents a process's output, to set it off from the message that it follows.
func quoteOutput(lines []string) (text string) {
	for _, line := range lines {
		text += "\n  | " + printable(line)
	}
	return text
}

// printable spells out each control character but the tab, so that another
// program's text cannot drive the terminal or forge a line.
func printable(text string) string {
	var out strings.Builder
	for _, c := range text {
		if unicode.IsControl(c) && c != '\t' {
			fmt.Fprintf(&out, `\x%02x`, c)
		} else {
			out.WriteRune(c)
		}
	}
	return out.String()
}
