package dv

import (
	"encoding/binary"
	"errors"
	"math"
	"strings"
)

const z85Digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"

var errZ85 = errors.New("not Z85 text")

// encodeZ85 needs a multiple of four bytes.
func encodeZ85(data []byte) string {
	text := make([]byte, len(data)/4*5)
	for block := range len(data) / 4 {
		n := binary.BigEndian.Uint32(data[4*block:])
		for i := 4; i >= 0; i-- {
			text[5*block+i] = z85Digits[n%85]
			n /= 85
		}
	}
	return string(text)
}

func decodeZ85(text string) ([]byte, error) {
	if len(text)%5 != 0 {
		return nil, errZ85
	}
	data := make([]byte, 0, len(text)/5*4)
	for ; text != ""; text = text[5:] {
		var n uint64
		for i := range 5 {
			digit := strings.IndexByte(z85Digits, text[i])
			if digit < 0 {
				return nil, errZ85
			}
			n = n*85 + uint64(digit)
		}
		if n > math.MaxUint32 {
			return nil, errZ85
		}
		data = binary.BigEndian.AppendUint32(data, uint32(n))
	}
	return data, nil
}
