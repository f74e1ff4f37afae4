package journal

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/usage"
)

func entryOf(position int, void bool, marks ...codec.Mark) Entry {
	return Entry{Position: int64(position), Body: codec.EncodeJournalEntry(codec.JournalEntry{WrittenAt: time.Now(), Void: void, Marks: marks})}
}

// A written is one mark of a model's journal, which keeps them all.
type written struct {
	codec.Mark
	void bool
	at   time.Time
}

// isSuperseded is the rule: after the first copy of a task's mark comes the first copy of
// another for its ID, which is not void.
func isSuperseded(journal []written, s *Stamp) bool {
	seen := map[codec.Version]bool{s.stored.Version: s.stored.State == codec.Needless}
	for _, w := range journal {
		if seen[s.stored.Version] && !seen[w.Version] && w.Key == s.key && !w.void {
			return true
		}
		seen[w.Version] = true
	}
	return false
}

// Workers come and go, read from different times on, and forget. Marks are late, repeated,
// void, or never come. Each check must give the verdict of one who knew the whole journal.
func TestVerdictsFollowTheWholeJournal(t *testing.T) {
	const step, copiesWithin = time.Second, 5
	dropped := 0
	for seed := range uint64(200) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Unix(1e9, 0)
		var journal []written
		var tasks, unmarked []*Stamp
		x := &index{span: 10 * step}
		write := func(m codec.Mark, void bool) {
			x.add(entryOf(len(journal), void, m), now)
			journal = append(journal, written{m, void, now})
		}
		for n := range 400 {
			now = now.Add(step)
			id := strconv.Itoa(random.IntN(12))
			switch choice := random.IntN(10); {
			case choice < 3:
				s := newStamp(backend.Record{ID: id}, now)
				if choice == 0 {
					s = newStamp(backend.Record{ID: "generated" + strconv.Itoa(n), GeneratedID: true}, now)
				} else {
					unmarked = append(unmarked, s)
				}
				tasks = append(tasks, s)
			case choice < 5 && len(unmarked) > 0:
				i := random.IntN(len(unmarked))
				write(unmarked[i].mark(), random.IntN(5) == 0)
				unmarked = slices.Delete(unmarked, i, i+1)
			case choice == 5 && len(tasks) > 0:
				write(codec.Mark{Key: tasks[random.IntN(len(tasks))].key, Version: newVersion()}, false)
			case choice == 6 && len(journal) > 0:
				again := journal[max(0, len(journal)-1-random.IntN(3))]
				if first := slices.IndexFunc(journal, func(w written) bool { return w.Mark == again.Mark }); now.Sub(journal[first].at) < copiesWithin*step {
					write(again.Mark, random.IntN(2) == 0)
				}
			case len(tasks) > 0:
				i := random.IntN(len(tasks))
				s, from := tasks[i], tasks[i].stored.Since.Add(-copiesWithin*step)
				x.forget(from)
				if x.from.After(from) || random.IntN(4) == 0 {
					x = &index{from: from, span: 10 * step, next: int64(len(journal))}
					for position, w := range journal {
						if !w.at.Before(from) {
							x.add(entryOf(position, w.void, w.Mark), now)
						}
					}
				}
				want := isSuperseded(journal, s)
				x.judge(s, now)
				if s.superseded != want {
					t.Fatalf("seed %d, step %d: superseded is %v, want %v", seed, n, s.superseded, want)
				}
				if want {
					tasks, dropped = slices.Delete(tasks, i, i+1), dropped+1
				}
			}
		}
	}
	if dropped < 1000 {
		t.Errorf("only %d tasks were dropped, so the model proves little", dropped)
	}
}

// An older mark may be the last that a journal still has, or that another server's has.
func TestAnOlderMarkSupersedesNoTask(t *testing.T) {
	now := time.Now()
	older, task := newStamp(backend.Record{ID: "id"}, now), newStamp(backend.Record{ID: "id"}, now)
	whole := &index{span: time.Hour}
	whole.add(entryOf(0, false, older.mark()), now)
	whole.add(entryOf(1, false, task.mark()), now)
	whole.judge(task, now)

	cutShort, elsewhere := &index{span: time.Hour}, &index{span: time.Hour}
	cutShort.add(entryOf(0, false, older.mark()), now)
	foreign := entryOf(100, false, older.mark())
	foreign.Log = 1
	elsewhere.add(foreign, now)
	for name, x := range map[string]*index{"cut short": cutShort, "elsewhere": elsewhere} {
		s := *task
		x.judge(&s, now)
		if s.superseded {
			t.Errorf("%s: the task was dropped", name)
		}
	}
}

func TestOldMarksAreForgotten(t *testing.T) {
	x, start := &index{span: time.Minute}, time.Now()
	for minute := range 100 {
		now := start.Add(time.Duration(minute) * time.Minute)
		x.add(entryOf(minute, false, codec.Mark{Version: newVersion()}), now)
		x.forget(now.Add(-10 * time.Minute))
	}
	if len(x.generations) > 12 || x.from.After(start.Add(89*time.Minute)) {
		t.Errorf("it has %d generations, from %v on", len(x.generations), x.from.Sub(start))
	}
}

// BenchmarkMarkMemory has every mark name another ID, which is the worst case.
func BenchmarkMarkMemory(b *testing.B) {
	const marks = 1_000_000
	for _, generations := range []int{1, 9} {
		b.Run(strconv.Itoa(generations)+" generations", func(b *testing.B) {
			before, now := usage.LiveHeap(), time.Now()
			x := &index{span: marks / time.Duration(generations)}
			for i := range marks {
				x.add(entryOf(i, false, codec.Mark{Key: keyOf(strconv.Itoa(i)), Version: newVersion()}), now.Add(time.Duration(i)))
			}
			b.ReportMetric((usage.LiveHeap()-before)/float64(x.next), "B/mark")
			b.ReportMetric(float64(len(x.generations)), "generations")
		})
	}
}
