package bench

import (
	"bytes"
	"testing"

	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestTheChartTellsTensOfMicrosecondsApart(t *testing.T) {
	draw := func(p50 float64) []byte {
		svg, err := Report{Rows: []Row{{
			Name:     "kernel timer",
			Figures:  map[string]float64{"steady.p50": p50, "steady.p99": 1},
			Lateness: []Point{{Percentile: 1, Millis: 0}, {Percentile: 100, Millis: 2}},
		}}}.LatenessChart()
		tarrytest.Must(t, err)
		return svg
	}
	if bytes.Equal(draw(0.03), draw(0.06)) {
		t.Error("0.03 and 0.06 ms are drawn at one place")
	}
}
