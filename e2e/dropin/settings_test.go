package dropin_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sqlkeep/sqlkeep"
)

func TestSettingsThatSpareAnEmbeddedEngineShowAsOff(t *testing.T) {
	t.Parallel()
	db, err := sqlkeep.Open("sqlite", ":memory:", sqlkeep.Config{KeepAlive: time.Second, MaxLifetime: time.Hour})
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.PingContext(t.Context()))
	assert.Subset(t, sqlkeep.PoolOf(db).Settings(), []sqlkeep.Setting{
		{Name: "ValidateAfter", Value: "off"}, {Name: "KeepAlive", Value: "off"}, {Name: "MaxLifetime", Value: "off"},
	})
}
