package bench

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/tarry-go/tarry/conformance"
)

// A Report holds what Run measured.
type Report struct {
	Time     time.Time `json:"time"`
	Machine  string    `json:"machine"`
	Versions []string  `json:"versions"`
	Full     bool      `json:"full"`
	Seeds    int       `json:"seeds"`
	Rows     []Row     `json:"rows"`
}

// A Row is one subject's results.
type Row struct {
	Name   string `json:"name"`
	URL    string `json:"url,omitempty"`
	Server string `json:"server,omitempty"`

	// Figures are named workload.figure. Lateness is in milliseconds, rates are
	// per second, and memory is in bytes.
	Figures map[string]float64 `json:"figures"`
	// Spread has each figure that was measured for several seeds.
	Spread map[string]Range `json:"spread,omitempty"`
	// Lateness is the distribution of the last steady run.
	Lateness []Point `json:"lateness,omitempty"`

	Conformance *conformance.Report `json:"conformance,omitempty"`
	Errors      []string            `json:"errors,omitempty"`
}

func newRow(name string) Row {
	return Row{Name: name, Figures: map[string]float64{}, Spread: map[string]Range{}}
}

// A Range is from the least of some values to the greatest.
type Range struct {
	Min float64 `json:"min"`
	Max float64 `json:"max"`
}

// A Point is on a distribution.
type Point struct {
	Percentile float64 `json:"percentile"`
	Millis     float64 `json:"ms"`
}

var (
	clients  = regexp.MustCompile(`/(pgx/v5|mysql|sqlite|go-redis/v9|amqp091-go|rocketmq-client-go/v2|kafka-go|river|asynq)$`)
	cpuModel = regexp.MustCompile(`model name\s*: (.*)`)
)

func newReport(opts Options) Report {
	r := Report{Time: time.Now().UTC().Truncate(time.Second), Full: opts.Full, Seeds: opts.Seeds, Versions: []string{runtime.Version()}}
	r.Machine = fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	cpuInfo, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := cpuModel.FindSubmatch(cpuInfo); model != nil {
		r.Machine += ", " + string(model[1])
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if clients.MatchString(module.Path) {
				r.Versions = append(r.Versions, module.Path+" "+module.Version)
			}
		}
	}
	return r
}
