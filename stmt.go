package sqlkeep

import (
	"context"
	"database/sql/driver"
	"log/slog"
	"time"

	"github.com/sqlkeep/sqlkeep/internal/adapt"
	"github.com/sqlkeep/sqlkeep/internal/callsite"
	"github.com/sqlkeep/sqlkeep/internal/events"
	"github.com/sqlkeep/sqlkeep/internal/session"
)

// manyStatements is how many that one path of code has prepared and not closed
// look like a leak.
const manyStatements = 80

type stmt struct {
	c        *conn
	user     session.User
	s        *session.Session // where it is prepared; not c.s once the handle has another
	prepared *session.Statement
	lasting  bool // it can outlive the borrow, so the session tracks it
	// uncounted is the time that its prepare took, until an execution counts that.
	uncounted time.Duration

	// These bound Close, if the statement lives no longer than a call or a
	// transaction.
	ctx   context.Context
	scope *scope
	tx    *tx
	// A statement prepared for one execution shares its stack, start and timeout.
	stack        *callsite.Stack
	start, limit time.Duration
}

// convertingStmt is for drivers with a ColumnConverter only, because its mere
// presence changes how database/sql treats arguments.
type convertingStmt struct{ *stmt }

type columnConverter = driver.ColumnConverter //nolint:staticcheck // some drivers rely on it

func (st convertingStmt) ColumnConverter(i int) driver.ValueConverter {
	return st.prepared.Real.(columnConverter).ColumnConverter(i)
}

func newStmt(k *call, query string) (driver.Stmt, error) {
	c, doing := k.c, k.stack.Doing
	st := &stmt{c: c, user: session.User{Handle: &c.handle}, ctx: context.Background(), scope: noScope}
	text, version := k.commentPrepared(query)
	st.lasting = version != 0
	switch {
	case doing.Has(callsite.Direct):
		st.ctx, st.scope, st.tx = k.ctx, k.scope, k.tx
		st.stack, st.start, st.limit = k.stack, k.start, k.timeout.End()
	case doing.Has(callsite.TxPrepare):
		st.scope, st.tx = k.scope, k.tx
	case doing.Has(callsite.Conn) && !doing.Has(callsite.Unknown):
		version = 0 // it is of no use to another handle
	case doing.Has(callsite.Taking) && doing.Has(callsite.Reprepare):
		c.next, c.nextStart = k.stack, k.start // its execution follows
	}
	if err := st.prepare(k, text, version); err != nil {
		return nil, k.ended(err)
	}
	if st.stack == nil && c.next == nil { // or else the call goes on
		st.uncounted = k.took()
	}
	if st.lasting && !doing.Has(callsite.Reprepare) {
		st.count(k.stack)
	}
	_, checks := st.prepared.Real.(driver.NamedValueChecker)
	_, converts := st.prepared.Real.(columnConverter)
	if (checks || converts) && st.lasting && !k.s.Traits.HasLink {
		c.tied = true // arguments would reach these before we could prepare elsewhere
	}
	if converts {
		return convertingStmt{st}, nil
	}
	return st, nil
}

// prepare finds the statement on the call's session, or makes it.
func (st *stmt) prepare(k *call, text string, version uint64) error {
	s := k.s
	if version != 0 {
		if found := s.Reuse(text, version, &st.user); found != nil {
			st.s, st.prepared = s, found
			return nil
		}
	}
	if err := k.enter(); err != nil {
		return err
	}
	if s.Traits.CachesText {
		s.CloseUnused(text)
	}
	p, ctx := &session.Statement{Text: text, Version: version}, k.ctx
	if k.timeout != nil {
		// Bulk loaders keep this context for the life of the statement.
		ctx, p.Cancel = context.WithCancel(ctx)
		defer k.timeout.Then(p.Cancel).Stop()
	}
	var trip session.Trip
	// pgx answers for a text that it knows without asking the server.
	if !s.Traits.CachesText && !k.stack.Doing.Has(callsite.Direct) {
		trip = k.startTrip()
	}
	var err error
	p.Inner, err = s.Driver.Calls.Preparer.PrepareContext(ctx, text)
	if err = k.result(err, 0); err != nil {
		if p.Cancel != nil {
			p.Cancel()
		}
		return err
	}
	p.Real, p.Inputs = s.Driver.Calls.DriverStmt(p.Inner), p.Inner.NumInput()
	st.s, st.prepared = s, p
	if st.lasting {
		s.Track(p, &st.user)
	}
	k.endTrip(trip)
	return nil
}

// count warns of a line whose statements are never closed.
func (st *stmt) count(origin *callsite.Stack) {
	st.prepared.Origin = origin
	if origin.OpenStatements.Add(1) == manyStatements && !st.c.hasOuterWrapper {
		st.c.pool.log.Post(events.PilingUp, func() []slog.Attr {
			return []slog.Attr{
				slog.Int("count", manyStatements), slog.String("site", origin.Name().String()), slog.String("stack", origin.String()),
				slog.String("hint", "close each sql.Stmt, or prepare it once"),
			}
		})
	}
}

func (st *stmt) NumInput() int { return st.prepared.Inputs }

// CheckNamedValue stands in for the connection's checker too, which
// database/sql passes over once a statement has one.
func (st *stmt) CheckNamedValue(v *driver.NamedValue) error {
	checker, _ := st.prepared.Real.(driver.NamedValueChecker)
	return st.c.check(checker, v)
}

func (st *stmt) begin(ctx context.Context, k *call) error {
	if st.stack != nil {
		st.c.next, st.c.nextStart = st.stack, st.start
	}
	if err := st.c.start(ctx, k); err != nil {
		return err
	}
	if st.stack != nil {
		k.timeout.EndBy(st.limit)
	}
	if s, old := st.s, st.prepared; s != k.s || st.lasting && !s.UsedBy(old, &st.user) {
		if err := st.prepare(k, old.Text, old.Version); err != nil {
			return k.ended(err)
		}
		if old != st.prepared {
			s.Release(old, &st.user)
		}
	}
	k.query, k.prepare, st.uncounted = st.prepared.Text, st.uncounted, 0
	return k.send()
}

func (st *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	k := call{buffered: st.stack == nil} // as the rows of a COPY are
	if err := st.begin(ctx, &k); err != nil {
		return nil, err
	}
	defer k.s.LeaveOnPanic()
	res, err := adapt.ExecStmt(k.timeout.Apply(k.ctx), st.prepared.Inner, args)
	return res, k.ended(k.result(err, 0))
}

func (st *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	var k call
	if err := st.begin(ctx, &k); err != nil {
		return nil, err
	}
	defer k.s.LeaveOnPanic()
	return k.queried(adapt.QueryStmt(k.timeout.Apply(k.ctx), st.prepared.Inner, args))
}

func (st *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return st.ExecContext(context.Background(), adapt.Named(args))
}

func (st *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return st.QueryContext(context.Background(), adapt.Named(args))
}

func (st *stmt) Close() error {
	c, p := st.c, st.prepared
	if !c.lent || st.s != c.s {
		if !st.lasting {
			st.lasting = true
			st.s.Track(p, &st.user)
		}
		st.s.Release(p, &st.user)
		return nil
	}
	if st.lasting && !st.s.Untrack(p, &st.user) {
		return nil
	}
	// ClickHouse sends a batch at the commit, with the context of its prepare.
	// Within a transaction, that context is left to end with its parent.
	if c.tx != nil && !st.s.Traits.HasLink {
		p.Cancel = nil
	}
	var k call
	k.init(st.ctx, c, st.scope)
	if st.tx != nil {
		k.tx = st.tx // database/sql closes its statements after it has ended
	}
	return k.cleanUp(p.Close)
}
