package bench

import (
	"bytes"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const width, rowHeight = 680, 17

// leastMillis is where less is drawn, since a log scale has no zero.
const leastMillis = 0.01

var (
	tarryColor = color.RGBA{R: 0x1f, G: 0x6f, B: 0xb5, A: 0xff}
	otherColor = color.RGBA{R: 0x90, G: 0x90, B: 0x90, A: 0xff}
)

// A span is a row of a chart: a line through some values, with dots on the marks.
type span struct {
	name   string
	values []float64
	marks  []float64
}

// LatenessChart draws each subject's distribution as SVG, or nothing.
func (r Report) LatenessChart() ([]byte, error) {
	var spans []span
	for _, row := range r.Rows {
		s := span{name: row.Name}
		for _, p := range row.Lateness {
			s.values = append(s.values, max(p.Millis, leastMillis))
		}
		if s.values != nil {
			s.marks = []float64{max(row.Figures["steady.p50"], leastMillis), max(row.Figures["steady.p99"], leastMillis)}
			spans = append(spans, s)
		}
	}
	return chart("Lateness in ms (log scale): the line spans the distribution; open dot p50, full dot p99", spans)
}

func (r Report) rateChart(title, figure string) ([]byte, error) {
	var spans []span
	for _, row := range r.Rows {
		if rate := row.Figures[figure]; rate > 0 {
			spans = append(spans, span{name: row.Name, marks: []float64{rate}})
		}
	}
	return chart(title+", tasks a second (log scale)", spans)
}

func chart(label string, spans []span) ([]byte, error) {
	if len(spans) == 0 {
		return nil, nil
	}
	p := plot.New()
	p.X.Label.Text, p.X.Scale, p.X.Tick.Marker = label, plot.LogScale{}, plot.TickerFunc(decades)
	for _, style := range []*draw.TextStyle{&p.X.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label} {
		style.Font = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 0xd0}, color.Gray{Y: 0xee}
	p.Add(grid)
	var names []string
	for y, s := range slices.Backward(spans) {
		if err := s.draw(p, float64(len(spans)-1-y)); err != nil {
			return nil, err
		}
		names = append(names, s.name)
	}
	p.NominalY(names...)
	p.X.Min, p.X.Max = math.Pow(10, math.Floor(math.Log10(p.X.Min))), math.Pow(10, math.Floor(math.Log10(p.X.Max))+1)
	p.Y.Min, p.Y.Max = -0.5, float64(len(spans))-0.5

	canvas := vgsvg.New(width, vg.Length(50+rowHeight*len(spans)))
	p.Draw(draw.New(canvas))
	var svg bytes.Buffer
	_, err := canvas.WriteTo(&svg)
	return bytes.ReplaceAll(svg.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,sans-serif")), err
}

func (s span) draw(p *plot.Plot, y float64) error {
	ink := otherColor
	if strings.HasPrefix(s.name, "tarry") {
		ink = tarryColor
	}
	if len(s.values) > 0 {
		line, err := plotter.NewLine(plotter.XYs{{X: slices.Min(s.values), Y: y}, {X: slices.Max(s.values), Y: y}})
		if err != nil {
			return err
		}
		line.Color = ink
		p.Add(line)
	}
	for i, x := range s.marks {
		dot, err := plotter.NewScatter(plotter.XYs{{X: x, Y: y}})
		if err != nil {
			return err
		}
		dot.GlyphStyle = (draw.GlyphStyle{Color: ink, Radius: 3.5, Shape: draw.CircleGlyph{}})
		if i < len(s.marks)-1 {
			dot.Shape = draw.RingGlyph{}
		}
		p.Add(dot)
	}
	return nil
}

func decades(low, high float64) (ticks []plot.Tick) {
	for exponent := math.Round(math.Log10(low)); exponent <= math.Round(math.Log10(high)); exponent++ {
		value := math.Pow(10, exponent)
		ticks = append(ticks, plot.Tick{Value: value, Label: number(value)})
	}
	return ticks
}
