package sqlkeep

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/sqlkeep/sqlkeep/internal/stack"
)

// A call is one operation of the application on a session. Every statement
// takes this path, whether direct, prepared or in a transaction.
type call struct {
	s       *session
	ctx     context.Context // the caller's
	scope   *scope
	tx      *tx
	trace   *stack.Trace // the caller's stack, once it is captured
	timeout *timeout     // nil unless a query timeout comes before ctx's deadline
	stmt    bool         // runs a prepared statement
	// once means that database/sql must not repeat the call, although the driver
	// may ask for that.
	once bool
}

// start fills in k, and fails if the call must not reach the driver.
func (c *conn) start(ctx context.Context, k *call) error {
	// With an ended context lib/pq would still run the statement.
	if err := ctx.Err(); err != nil {
		return err
	}
	if !c.s.ready {
		if err := c.finishBorrow(ctx); err != nil {
			return err
		}
	}
	if a, ok := ctx.(*acquisition); ok {
		ctx = a.Context // its work is done, and the driver's calls on it are dear
	}
	s, sc := c.s, scopeOf(ctx)
	if t := s.tx; t != nil {
		if t.refusal != nil {
			return t.refusal
		}
		if sc == noScope {
			sc = t.scope
		}
	}
	if err := s.refused(); err != nil {
		return err
	}
	k.init(ctx, s, sc)
	if s.traceFresh {
		k.trace, s.traceFresh = &s.trace, false
	}
	return nil
}

func (k *call) init(ctx context.Context, s *session, sc *scope) {
	k.s, k.ctx, k.scope, k.tx = s, ctx, sc, s.tx
	if d := resolve(sc.queryTimeout, s.pool.queryTimeout); d != never {
		k.timeout = newTimeout(ctx, s.pool, d)
	}
}

// refused gives the error for a new statement on a session that we have ended.
func (s *session) refused() error {
	if s.refusal == nil && s.step.Load()&cutOff != 0 {
		// A retry is safe, since this statement was never sent.
		if s.refusal = s.whyCut(); !errors.Is(s.refusal, ErrReclaimed) {
			s.refusal = driver.ErrBadConn
		}
	}
	return s.refusal
}

// enter comes just before a call into the driver, and puts it under the
// watchdog's eye. result comes just after.
func (k *call) enter() error {
	k.publish()
	if k.s.enter() {
		k.s.leave(0)
		return k.s.refused()
	}
	return nil
}

// send is enter for a call that may take effect. A driver that has already given
// the connection up sends nothing, so its request for a retry is then sound.
func (k *call) send() error {
	k.once = k.s.info.RetriesUnsafely && !k.s.broken()
	return k.enter()
}

// cleanUp makes a call that frees something in the driver, and so goes ahead on
// a session that has been cut off.
func (k *call) cleanUp(f func() error) error {
	k.publish()
	k.s.enter()
	return k.leave(f(), 0)
}

func (k *call) executed(res driver.Result, err error) (driver.Result, error) {
	err = k.result(err, 0)
	k.timeout.stop()
	return res, err
}

func (k *call) queried(inner driver.Rows, err error) (driver.Rows, error) {
	if err = k.result(err, oneOpen); err != nil {
		k.timeout.stop()
		return nil, err
	}
	return newRows(k, inner), nil
}

// result is leave for a call whose success is an answer from the server. open
// counts only then.
func (k *call) result(err error, open uint64) error {
	if err != nil {
		return k.leave(err, 0)
	}
	k.s.leave(open)
	k.s.answered()
	return nil
}

// leave ends a call into the driver, and judges its error.
func (k *call) leave(err error, open uint64) error {
	if cut := k.s.leave(open); err != nil {
		return k.failed(err, cut)
	}
	return nil
}

// publish tells the watchdog what bounds the session's next steps.
func (k *call) publish() {
	s := k.s
	s.reading = nil
	if s.info.Socket == nil && k.scope == s.hold.scope && k.tx == s.watched.tx {
		return // no call to cut off, and nothing new about the holder
	}
	s.mu.Lock()
	s.watched = watched{ctx: k.ctx, tx: k.tx, limit: k.timeout.end(), stmt: k.stmt}
	s.hold.adopt(k.scope, s.muted)
	s.mu.Unlock()
}

// failed decides what a driver's error means for the session and the caller. It
// passes the error on untouched unless we caused it or it would repeat a write.
func (k *call) failed(err error, cut bool) error {
	s := k.s
	if err == driver.ErrSkip { //nolint:errorlint // database/sql compares it the same way
		s.traceFresh = k.trace == &s.trace // the Prepare that follows is the same call
		return err
	}
	bad := errors.Is(err, driver.ErrBadConn)
	// A known driver can say whether it has given up, and a lower sqlkeep will.
	// pgx also answers driver.ErrBadConn while a healthy connection is busy.
	gone := bad && !s.stacked
	if s.info.Socket != nil {
		gone = s.broken()
	}
	if k.timeout.passed() {
		return k.expire(gone)
	}
	if cut {
		return s.whyCut()
	}
	if s.info.Embedded && k.ctx.Err() != nil && resolve(k.scope.queryTimeout, s.pool.queryTimeout) != never {
		s.refuseRestOfTx() // the caller's deadline stood in for the query timeout
	}
	if gone {
		switch ended := k.ended(); {
		case errors.Is(ended, context.Canceled):
			s.drop(closedCancelled)
		case ended != nil:
			s.fail(closedTimeout)
		default:
			s.fail(closedBroken)
		}
	}
	if bad && k.once {
		if err := k.ctx.Err(); err != nil {
			return err
		}
		return ErrConnLost
	}
	return err
}

// ended returns the error of the caller's context, or else of its transaction's.
func (k *call) ended() error {
	err := k.ctx.Err()
	if err == nil && k.tx != nil {
		err = k.tx.ctx.Err()
	}
	return err
}
