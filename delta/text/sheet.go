package text

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"deltafs/delta/column"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
)

// MaxSheetText is how many UTF-16 units a spreadsheet's cell holds.
const MaxSheetText = 32767

// SheetStyles is the styles part of a workbook that holds Sheet rows.
const SheetStyles = `<styleSheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">` +
	`<numFmts count="2"><numFmt numFmtId="164" formatCode="yyyy\-mm\-dd"/>` +
	`<numFmt numFmtId="165" formatCode="yyyy\-mm\-dd\ hh:mm:ss.000"/></numFmts>` +
	`<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font><font><b/><sz val="11"/><name val="Calibri"/></font></fonts>` +
	`<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>` +
	`<borders count="1"><border/></borders><cellStyleXfs count="1"><xf numFmtId="0" fontId="0"/></cellStyleXfs>` +
	`<cellXfs count="6"><xf numFmtId="0" fontId="0"/><xf numFmtId="49" fontId="0" applyNumberFormat="1"/>` +
	`<xf numFmtId="49" fontId="1" applyNumberFormat="1" applyFont="1"/><xf numFmtId="164" fontId="0" applyNumberFormat="1"/>` +
	`<xf numFmtId="165" fontId="0" applyNumberFormat="1"/><xf numFmtId="1" fontId="0" applyNumberFormat="1"/></cellXfs>` +
	`<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>`

// Positions in the cellXfs of SheetStyles. Text has the text format, so that it
// doesn't become a formula or number when someone edits the cell, and integers
// have one that never shows them rounded.
const (
	sheetNumber byte = '0' + iota
	sheetPlain
	sheetHeading
	sheetDate
	sheetTimestamp
	sheetInteger
)

const (
	sheetDigits = 15    // what a numeric cell keeps of a decimal number
	sheetEpoch  = 25569 // the serial number of 1970-01-01

	// Spreadsheets agree on dates from 1900-03-01 to 9999-12-31.
	firstSerial, lastSerial = 61, 2958465
)

// sheetWriter writes a value as a number, date or boolean if that loses nothing,
// and otherwise as text.
func sheetWriter(plain writer, v *column.Vector) writer {
	kind := v.Leaf.Type.Kind
	var text, digits []byte
	return func(dst []byte, i int) []byte {
		text = plain(text[:0], i)
		switch kind {
		case schema.Bool:
			return append(append(dst, `<c t="b"><v>`...), '0'+byte(fixedAt(v, i)), '<', '/', 'v', '>', '<', '/', 'c', '>')
		case schema.Float, schema.Double:
			if finiteAt(v, i) {
				return appendSheetNumber(dst, text, sheetNumber)
			}
		case schema.Date:
			if serial := fixedAt(v, i) + sheetEpoch; serial >= firstSerial && serial <= lastSerial {
				return appendSheetNumber(dst, strconv.AppendInt(text[:0], serial, 10), sheetDate)
			}
		case schema.Timestamp, schema.TimestampNTZ:
			days, ofDay := column.SplitMicros(fixedAt(v, i))
			if serial := days + sheetEpoch; serial >= firstSerial && serial <= lastSerial && ofDay%1000 == 0 {
				text = strconv.AppendFloat(text[:0], float64(serial)+float64(ofDay)/column.MicrosPerDay, 'f', -1, 64)
				return appendSheetNumber(dst, text, sheetTimestamp)
			}
		case schema.String, schema.Binary:
		default:
			style := sheetInteger
			if v.Leaf.Type.Scale > 0 {
				style = sheetNumber
			}
			if digits = appendSignificant(digits[:0], view(text)); len(digits) <= sheetDigits && wholeDigits(text) <= sheetDigits {
				return appendSheetNumber(dst, text, style)
			}
		}
		return appendSheetText(dst, text, sheetPlain)
	}
}

func wholeDigits(number []byte) (n int) {
	for _, c := range number {
		if c == '.' {
			break
		} else if c != '-' {
			n++
		}
	}
	return n
}

func appendSheetNumber(dst, number []byte, style byte) []byte {
	dst = append(append(append(dst, `<c s="`...), style), `"><v>`...)
	return append(append(dst, number...), "</v></c>"...)
}

// appendSheetText writes an inline string, which is never read as a formula.
// Characters that XML can't hold are spelled _xHHHH_, and so is the underscore
// of text that looks like that.
func appendSheetText(dst, text []byte, style byte) []byte {
	dst = append(append(append(dst, `<c s="`...), style), `" t="inlineStr"><is><t xml:space="preserve">`...)
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '<':
			dst = append(dst, "&lt;"...)
		case r == '>':
			dst = append(dst, "&gt;"...)
		case r == '&':
			dst = append(dst, "&amp;"...)
		case r == '\r':
			dst = append(dst, "&#13;"...)
		case r < ' ' && r != '\t' && r != '\n', r == 0xFFFE, r == 0xFFFF, r == '_' && startsEscape(text):
			dst = fmt.Appendf(dst, "_x%04X_", r)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return append(dst, "</t></is></c>"...)
}

// startsEscape doesn't ask for the closing underscore, which the escape of the
// next character could supply.
func startsEscape(text []byte) bool {
	if len(text) < 7 || text[1] != 'x' {
		return false
	}
	_, err := strconv.ParseUint(view(text[2:6]), 16, 16)
	return err == nil
}

func checkSheetCells(v *column.Vector) error {
	for i := range v.Len {
		text := v.Values.Bytes(i)
		if v.IsNull(i) || len(text) < MaxSheetText/2 {
			continue
		}
		if v.Leaf.Type.Kind == schema.Binary {
			text = base64.StdEncoding.AppendEncode(nil, text)
		}
		if err := checkSheetText(text); err != nil {
			return err
		}
	}
	return nil
}

func checkSheetText(text []byte) error {
	if len(text) <= MaxSheetText {
		return nil
	}
	units := 0
	for _, r := range view(text) {
		units += utf16.RuneLen(r)
	}
	if units > MaxSheetText {
		return fault.New(fault.TooLarge, "a value has %d characters, and a spreadsheet's cell holds %d; use .csv or .parquet", units, MaxSheetText)
	}
	return nil
}
