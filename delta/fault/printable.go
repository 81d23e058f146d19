package fault

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable spells out the characters that a terminal would obey, or that would
// end a line or reorder it. Messages quote users' text, so they pass through it.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
