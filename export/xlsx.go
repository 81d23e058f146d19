package export

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/flate"

	"deltafs/cache"
	"deltafs/delta"
	"deltafs/delta/fault"
	"deltafs/delta/schema"
	"deltafs/delta/text"
	"deltafs/delta/view"
)

// Limits of an .xlsx view. The first two are the format's.
const (
	MaxSheetRows    = 1<<20 - 1 // below the header
	MaxSheetColumns = 1 << 14
	MaxSheetCells   = 50_000_000
	MaxWorkbook     = 512 << 20 // bytes, which a mount holds in memory
)

const (
	sheetNamespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
	relationTypes  = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
	relations      = `<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">`
	partTypes      = "application/vnd.openxmlformats-officedocument.spreadsheetml."
	sheetPart      = "xl/worksheets/sheet1.xml"
)

// workbookParts is all of a workbook but its one sheet. Nothing in it has a time,
// so the same rows give the same bytes.
var workbookParts = [][2]string{
	{"[Content_Types].xml", `<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">` +
		`<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>` +
		`<Default Extension="xml" ContentType="application/xml"/>` +
		`<Override PartName="/xl/workbook.xml" ContentType="` + partTypes + `sheet.main+xml"/>` +
		`<Override PartName="/xl/styles.xml" ContentType="` + partTypes + `styles+xml"/>` +
		`<Override PartName="/` + sheetPart + `" ContentType="` + partTypes + `worksheet+xml"/></Types>`},
	{"_rels/.rels", relations +
		`<Relationship Id="rId1" Type="` + relationTypes + `/officeDocument" Target="xl/workbook.xml"/></Relationships>`},
	{"xl/workbook.xml", `<workbook xmlns="` + sheetNamespace + `" xmlns:r="` + relationTypes + `">` +
		`<bookViews><workbookView/></bookViews><sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>`},
	{"xl/_rels/workbook.xml.rels", relations +
		`<Relationship Id="rId1" Type="` + relationTypes + `/worksheet" Target="worksheets/sheet1.xml"/>` +
		`<Relationship Id="rId2" Type="` + relationTypes + `/styles" Target="styles.xml"/></Relationships>`},
	{"xl/styles.xml", text.SheetStyles},
}

func errSheetLimit(v *view.View, format string, args ...any) error {
	return fault.New(fault.TooLarge, "version %d is too large for .xlsx: %s; filter it, or use .csv or .parquet",
		v.Snapshot.Version, fmt.Sprintf(format, args...))
}

// sheetRows counts a view's rows, and stops as soon as they are too many.
func sheetRows(ctx context.Context, v *view.View, files []view.File) (int64, error) {
	columns := len(v.Schema.Fields)
	if columns > MaxSheetColumns {
		return 0, errSheetLimit(v, "it has %d columns, and a sheet holds %d", columns, MaxSheetColumns)
	}
	var rows int64
	for step := 1; len(files) > 0; step = min(2*step, 64) {
		n := min(step, len(files))
		count, err := v.With(files[:n]).Count(ctx)
		rows, files = rows+count, files[n:]
		switch {
		case err != nil:
			return 0, err
		case rows > MaxSheetRows:
			return 0, errSheetLimit(v, "it has more than the %d rows that a sheet holds", MaxSheetRows)
		case rows*int64(columns) > MaxSheetCells:
			return 0, errSheetLimit(v, "it has more than %d cells", MaxSheetCells)
		}
	}
	return rows, nil
}

// sheetStart freezes the header, and makes columns wide enough for their dates and numbers to show.
func sheetStart(s *schema.Schema, rows int64) string {
	lastColumn := ""
	for n := max(len(s.Fields), 1); n > 0; n = (n - 1) / 26 {
		lastColumn = string(rune('A'+(n-1)%26)) + lastColumn
	}
	var b strings.Builder
	fmt.Fprintf(&b, `%s<worksheet xmlns="%s"><dimension ref="A1:%s%d"/>`, xml.Header, sheetNamespace, lastColumn, rows+1)
	b.WriteString(`<sheetViews><sheetView workbookViewId="0"><pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>` +
		`</sheetView></sheetViews><cols>`)
	widths := map[schema.Kind]int{schema.Timestamp: 28, schema.TimestampNTZ: 28, schema.Long: 18, schema.String: 18}
	for i, f := range s.Fields {
		width := min(max(cmp.Or(widths[f.Type.Kind], 13), len(f.Name)+2), 60)
		fmt.Fprintf(&b, `<col min="%d" max="%[1]d" width="%d" customWidth="1"/>`, i+1, width)
	}
	return b.String() + "</cols><sheetData>"
}

func writeWorkbook(ctx context.Context, v *view.View, w io.Writer, progress delta.Progress) error {
	source := newTextSource(v, XLSX)
	rows, err := sheetRows(ctx, v, source.files)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(w)
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, 2) })
	create := func(name, start string) (io.Writer, error) {
		const firstDOSDate = 1<<5 | 1
		//nolint:staticcheck // Modified would add an extra field to the header
		part, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, ModifiedDate: firstDOSDate})
		if err == nil {
			_, err = io.WriteString(part, start)
		}
		return part, err
	}
	for _, part := range workbookParts {
		if _, err := create(part[0], xml.Header+part[1]); err != nil {
			return err
		}
	}
	sheet, err := create(sheetPart, sheetStart(v.Schema, rows))
	if err != nil {
		return err
	}
	if err := source.writeTo(ctx, sheet, progress); err != nil {
		return err
	}
	if _, err := io.WriteString(sheet, "</sheetData></worksheet>"); err != nil {
		return err
	}
	return archive.Close()
}

// workbook is an .xlsx file in memory.
type workbook struct {
	view *view.View
	data []byte
}

func (b *workbook) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > MaxWorkbook {
		return 0, errSheetLimit(b.view, "the file would pass %d MiB", MaxWorkbook>>20)
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

func (b *workbook) Size() int64  { return int64(len(b.data)) }
func (b *workbook) Close() error { return nil }

func (b *workbook) ReadAt(_ context.Context, p []byte, off int64) (int, error) {
	return bytes.NewReader(b.data).ReadAt(p, off)
}

func workbookFile(ctx context.Context, v *view.View, c *cache.Cache, key string) (Content, error) {
	data, err := c.Get(ctx, key, func(ctx context.Context) ([]byte, error) {
		b := &workbook{view: v}
		err := streamText(ctx, v, XLSX, b)
		return b.data, err
	})
	if err != nil {
		return nil, err
	}
	return &workbook{v, data}, nil
}
