package rabbitdlx

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestAMoveLeavesANamedDelaysTasksAndSaysSo(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	delay, err := OpenDelay(t.Context(), f.url, DelayConfig{Name: "window", Duration: time.Hour})
	tarrytest.Must(t, err)
	defer delay.Close()
	_, err = delay.Schedule(t.Context(), Message{})
	tarrytest.Must(t, err)
	if report, err := tarry.Move(t.Context(), tarrytest.Open(t, f.url), tarrytest.New(t, memory.New())); err != nil || report != (tarry.MoveReport{Left: 1}) {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestAMoveGoesOnPastAPlainMessageThatIsTooLargeForATask(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	tarrytest.Schedule(t, s, tarry.Task{})
	f.publish("", f.name("queue", "default"), amqp.Publishing{Body: make([]byte, limits.MaxPayload+1)})
	f.awaitReady(f.name("queue", "default"), 2)
	tarrytest.Schedule(t, s, tarry.Task{})
	if report, err := tarry.Move(t.Context(), s, tarrytest.New(t, memory.New())); err != nil || report != (tarry.MoveReport{Pending: 2, Left: 1}) {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestAMoveThatProducersKeepUpWithSaysThatTasksAreLeft(t *testing.T) {
	t.Parallel()
	s := tarrytest.Open(t, newFixture(t).url)
	task := tarry.Task{Delay: 40 * day} // in the rung that a sweep begins with
	tarrytest.Schedule(t, s, task)
	report, err := tarry.Move(t.Context(), s, tarrytest.New(t, memory.New()), tarry.MoveProgress(func(tarry.MoveReport) { tarrytest.Schedule(t, s, task) }))
	if err != nil || report.Left == 0 {
		t.Errorf("got %+v, %v", report, err)
	}
}
