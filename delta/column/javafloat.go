package column

import (
	"bytes"
	"math"
	"strconv"

	"deltafs/delta/schema"
)

// AppendJavaFloat writes a Float or Double as Java, and so Spark, does: 1.0,
// 1.0E10, NaN or -Infinity.
func AppendJavaFloat(dst []byte, kind schema.Kind, f float64) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return AppendFloat(dst, kind, f)
	}
	form, size := byte('f'), 64
	if kind == schema.Float {
		size = 32
	}
	if abs := math.Abs(f); abs != 0 && (abs < 1e-3 || abs >= 1e7) {
		form = 'E'
	}
	var buf [32]byte
	digits, exponent, scientific := bytes.Cut(strconv.AppendFloat(buf[:0], f, form, -1, size), []byte("E"))
	if dst = append(dst, digits...); bytes.IndexByte(digits, '.') < 0 {
		dst = append(dst, ".0"...)
	}
	if !scientific {
		return dst
	}
	power, _ := strconv.Atoi(string(exponent)) // as AppendFloat wrote it
	return strconv.AppendInt(append(dst, 'E'), int64(power), 10)
}
