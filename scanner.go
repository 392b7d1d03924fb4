package sqlkeep

import (
	"database/sql/driver"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
)

// scanningRows is for drivers with a RowsColumnScanner only, because
// database/sql has no way back from it to Next.
type scanningRows struct{ *rows }

func (r *rows) exposed() driver.Rows {
	if scanner := adapt.Scanner(r.Inner); scanner != nil {
		r.Inner = scanner
		return scanningRows{r}
	}
	return r
}

func (r scanningRows) NextRow() error {
	if err := r.beforeRead(); err != nil {
		return err
	}
	return r.afterRead(r.Inner.(driver.RowsColumnScanner).NextRow(), r.s.Leave(0))
}

func (r scanningRows) ScanColumn(sc driver.ScanContext, i int, dest any) error {
	err := r.Inner.(driver.RowsColumnScanner).ScanColumn(sc, i, dest)
	if err != nil && r.routed {
		r.s.Dialect.Failed(err) // the column's type may have changed since it was described
	}
	return err
}
