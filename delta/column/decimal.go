package column

import (
	"cmp"
	"encoding/binary"
	"math/big"
	"math/bits"
	"strconv"
	"strings"

	"deltafs/delta/schema"
)

// Int128 is the unscaled value of a decimal.
type Int128 struct {
	Hi int64
	Lo uint64
}

// Int128Of widens n.
func Int128Of(n int64) Int128 { return Int128{Hi: n >> 63, Lo: uint64(n)} }

// Int128From reads 16 big-endian bytes.
func Int128From(b []byte) Int128 {
	return Int128{Hi: int64(binary.BigEndian.Uint64(b)), Lo: binary.BigEndian.Uint64(b[8:])}
}

// Int128 reads a decimal of any precision.
func (v Value) Int128() Int128 {
	if v.Bytes == "" {
		return Int128Of(v.Int)
	}
	return Int128From([]byte(v.Bytes))
}

// AppendBytes appends n as 16 big-endian bytes.
func (n Int128) AppendBytes(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(n.Hi)), n.Lo)
}

// Value holds n as the decimal type t, which it must fit.
func (n Int128) Value(t schema.Type) Value {
	if t.Storage() != schema.Bytes {
		return Value{Int: int64(n.Lo)}
	}
	return Value{Bytes: string(n.AppendBytes(make([]byte, 0, 16)))}
}

// Compare orders n and o.
func (n Int128) Compare(o Int128) int {
	return cmp.Or(cmp.Compare(n.Hi, o.Hi), cmp.Compare(n.Lo, o.Lo))
}

// Neg is -n.
func (n Int128) Neg() Int128 {
	lo, borrow := bits.Sub64(0, n.Lo, 0)
	return Int128{Hi: -n.Hi - int64(borrow), Lo: lo}
}

// Big returns n as a new big integer.
func (n Int128) Big() *big.Int {
	z := big.NewInt(n.Hi)
	return z.Add(z.Lsh(z, 64), new(big.Int).SetUint64(n.Lo))
}

// shift appends a decimal digit to a non-negative n.
func (n Int128) shift(digit uint64) Int128 {
	hi, lo := bits.Mul64(n.Lo, 10)
	lo, carry := bits.Add64(lo, digit, 0)
	return Int128{Hi: n.Hi*10 + int64(hi+carry), Lo: lo}
}

// AppendDecimal writes an unscaled value with all the digits of its scale.
func AppendDecimal(dst []byte, n Int128, scale int) []byte {
	if n.Hi < 0 {
		dst, n = append(dst, '-'), n.Neg()
	}
	var buf [48]byte
	var digits []byte
	if n.Hi == 0 {
		digits = strconv.AppendUint(buf[:0], n.Lo, 10)
	} else {
		high, low := bits.Div64(uint64(n.Hi), n.Lo, 1e19)
		digits = appendPadded(strconv.AppendUint(buf[:0], high, 10), low, 19)
	}
	whole := len(digits) - scale
	if whole > 0 {
		dst, digits = append(dst, digits[:whole]...), digits[whole:]
	} else {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
		for ; whole < 0; whole++ {
			dst = append(dst, '0')
		}
	}
	return append(dst, digits...)
}

func appendPadded(dst []byte, n uint64, width int) []byte {
	dst, digits := extend(dst, width)
	for i := width - 1; i >= 0; i-- {
		digits[i] = '0' + byte(n%10)
		n /= 10
	}
	return dst
}

// ParseDecimal reads a number, with or without an exponent, that fits the
// precision and scale exactly. Its errors are ErrSyntax, ErrRange and ErrInexact.
func ParseDecimal(text string, precision, scale int) (Int128, error) {
	negative := strings.HasPrefix(text, "-")
	if negative || strings.HasPrefix(text, "+") {
		text = text[1:]
	}
	whole, text := cutDigits(text)
	var fraction string
	if strings.HasPrefix(text, ".") {
		fraction, text = cutDigits(text[1:])
	}
	if whole == "" && fraction == "" {
		return Int128{}, ErrSyntax
	}
	keep := len(whole) + scale // how many of the digits lie within the scale
	if text != "" {
		exponent, err := strconv.ParseInt(text[1:], 10, 16)
		if text[0]|0x20 != 'e' || err != nil {
			return Int128{}, ErrSyntax
		}
		keep += int(exponent)
	}
	var n Int128
	significant := 0
	for i := range max(keep, len(whole)+len(fraction)) {
		var digit byte
		if i < len(whole) {
			digit = whole[i] - '0'
		} else if i-len(whole) < len(fraction) {
			digit = fraction[i-len(whole)] - '0'
		}
		switch {
		case i >= keep && digit != 0:
			return Int128{}, ErrInexact
		case i < keep && (digit != 0 || significant > 0):
			if significant++; significant > precision {
				return Int128{}, ErrRange
			}
			n = n.shift(uint64(digit))
		}
	}
	if negative {
		n = n.Neg()
	}
	return n, nil
}

func cutDigits(text string) (digits, rest string) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return text[:i], text[i:]
}
