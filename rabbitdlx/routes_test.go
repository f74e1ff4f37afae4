package rabbitdlx

import (
	"errors"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// What is made again has its arguments, and no binding.
func TestWhatIsDeletedAndMadeAgainLosesNoLaterTask(t *testing.T) {
	t.Parallel()
	const ttl = 1500 * time.Millisecond
	for name, remake := range map[string]func(*declarer){
		"queue": func(d *declarer) {
			d.deleteQueue(d.name("queue", "default"))
			d.queue(d.name("queue", "default"), d.deadLettering(amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": d.name("dead", "default")}))
		},
		"TTL queue": func(d *declarer) {
			d.deleteQueue(d.rungName(ttl))
			d.queue(d.rungName(ttl), d.deadLettering(amqp.Table{"x-message-ttl": ttl.Milliseconds(), "x-dead-letter-exchange": d.name("due")}))
		},
		"TTL exchange": func(d *declarer) {
			d.err = d.ch.ExchangeDelete(d.rungName(ttl), false, false)
			d.exchange(d.rungName(ttl), amqp.ExchangeFanout, nil)
		},
		"due exchange": func(d *declarer) {
			d.err = d.ch.ExchangeDelete(d.name("due"), false, false)
			d.exchange(d.name("due"), amqp.ExchangeDirect, amqp.Table{"alternate-exchange": d.name("parked")})
		},
	} {
		for _, kind := range []string{"classic=false", "classic=true"} {
			t.Run(name+","+kind, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, kind)
				s := tarrytest.Open(t, f.url)
				w := tarrytest.Work(t, s, "", nil)
				w.Await(tarrytest.Schedule(t, s, tarry.Task{Delay: 2500 * time.Millisecond}).ID, 1)
				tarrytest.Must(t, f.declare(f.conn, remake))
				tasks := tarrytest.ScheduleMany(t, s, 300, tarry.Task{ID: "later-", Delay: 2500 * time.Millisecond})
				tarrytest.AwaitAll(t, append(tasks, tarrytest.ScheduleMany(t, s, 300, tarry.Task{ID: "now-"})...), w)
			})
		}
	}
}

func TestParkedTasksComeBackWhateverElseIsParked(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	park := func(queue, id string) { f.publish(f.name("parked"), queue, amqp.Publishing{MessageId: id}) }
	park("second", "early")
	park("first", "early")
	park("not a name", "foreign")
	f.on(func(ch *amqp.Channel) error { // as a worker of the release does, while the first one starts
		tarrytest.Eventually(t, "a parked message", func() bool { _, ok, _ := ch.Get(f.name("parked"), false); return ok })
		tarrytest.Work(t, tarrytest.Open(t, f.url), "first", nil).Await("early", 1)
		return nil
	})
	s := tarrytest.Open(t, f.url)
	second := tarrytest.Work(t, s, "second", nil)
	second.Await("early", 1)
	park("second", "late")
	second.Await("late", 1)
	tarrytest.Eventually(t, "the message for no queue to be kept as dead", func() bool {
		dead, _, err := tarry.ListDead(t.Context(), s, "", tarry.Page{})
		return err == nil && len(dead) == 1 && dead[0].ID == "foreign"
	})
}

func TestParkedTaskThatIsRefusedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.on(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(f.name("queue", "clashing"), true, false, false, false, nil)
		return err
	})
	f.publish(f.name("parked"), "clashing", make([]amqp.Publishing, 100)...)
	f.publish(f.name("parked"), "default", amqp.Publishing{MessageId: "behind"})
	tarrytest.Work(t, tarrytest.Open(t, f.url), "", nil).Await("behind", 1)
}

func TestParkedTasksAreNotRepeatedByAProcessThatCloses(t *testing.T) {
	t.Parallel()
	const count = 3000
	f := newFixture(t)
	messages := make([]outgoing, count)
	for i := range messages {
		messages[i] = outgoing{queue: "default", parked: true, Publishing: amqp.Publishing{MessageId: strconv.Itoa(i)}}
	}
	tarrytest.Must(t, errors.Join(f.publisher.send(t.Context(), messages)...))
	ready := func(queue string) (n int) {
		tarrytest.Must(t, f.declare(f.conn, func(d *declarer) {
			if d.findQueue(queue) {
				n = d.count(queue)
			}
		}))
		return n
	}
	for range 5 {
		b := openBroker(t, f.url, backend.Config{})
		before := ready(f.name("queue", "default"))
		c, err := b.Consume(t.Context(), "other")
		tarrytest.Must(t, errors.Join(err, c.Close()))
		tarrytest.Eventually(t, "tasks to move", func() bool { return ready(f.name("queue", "default")) >= min(before+1, count) })
		tarrytest.Must(t, b.Close())
	}
	tasks := make([]tarry.Task, count)
	for i := range tasks {
		tasks[i].ID = strconv.Itoa(i)
	}
	tarrytest.ExpectOnce(t, tasks, tarrytest.Work(t, tarrytest.Open(t, f.url), "", nil))
}

func TestTaskThatAnOperatorMovesStaysInItsNewQueue(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	tarrytest.Schedule(t, s, tarry.Task{Queue: "new"})
	tarrytest.Schedule(t, s, tarry.Task{Queue: "old"})
	f.next(f.name("queue", "old"), func(m amqp.Delivery) error { return m.Ack(false) })
	task := tarrytest.Schedule(t, s, tarry.Task{Queue: "old", Delay: 2 * time.Second})
	m := f.next(f.name("queue", "old"), func(m amqp.Delivery) error { return m.Ack(false) })
	f.publish("", f.name("queue", "new"), amqp.Publishing{ContentType: m.ContentType, Headers: m.Headers, Body: m.Body})
	tarrytest.Work(t, s, "new", nil).Await(task.ID, 1)
}
