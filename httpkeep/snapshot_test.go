package httpkeep

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sqlkeep/sqlkeep"
)

func TestHoldersBeyondTheListedSitesAreCounted(t *testing.T) {
	holders := make([]sqlkeep.Holder, 2000)
	for i := range holders {
		holders[i].File = "repo.go:" + strconv.Itoa(i%1000)
	}
	sites, omitted := groupBySite(holders)
	assert.Len(t, sites, maxSites)
	assert.Equal(t, 2, sites[0].Count)
	assert.Equal(t, len(holders)-2*maxSites, omitted)
}
