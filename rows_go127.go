//go:build go1.27

package sqlkeep

import (
	"database/sql/driver"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
)

type columnScanner = driver.RowsColumnScanner

// scanningRows is for drivers with a RowsColumnScanner only, because
// database/sql has no way back from it to Next.
type scanningRows struct{ *rows }

func (r *rows) exposed() driver.Rows {
	if r.scanner = adapt.Scanner(r.inner); r.scanner != nil {
		return scanningRows{r}
	}
	return r
}

func (r scanningRows) NextRow() error {
	if err := r.beforeRead(); err != nil {
		return err
	}
	return r.afterRead(r.scanner.NextRow())
}

func (r scanningRows) ScanColumn(sc driver.ScanContext, i int, dest any) error {
	return r.scanner.ScanColumn(sc, i, dest)
}
