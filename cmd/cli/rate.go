package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tarry-go/tarry/internal/input"
)

// A rateFlag reads 10/s or 100/5m. tarry.RateLimit judges the numbers.
type rateFlag struct {
	starts int
	per    time.Duration
}

func (r *rateFlag) Set(text string) error {
	count, period, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "/")
	if strings.IndexFunc(period, unicode.IsLetter) == 0 {
		period = "1" + period
	}
	starts, countErr := strconv.Atoi(count)
	per, periodErr := input.ParseDuration(period)
	if countErr != nil || periodErr != nil {
		return errors.New("write a whole number and a period, such as 10/s or 100/5m")
	}
	*r = rateFlag{starts, per}
	return nil
}

func (r *rateFlag) Type() string { return "rate" }

func (r *rateFlag) String() string {
	if r.per == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%v", r.starts, r.per)
}
