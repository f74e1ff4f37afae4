package rocketlevels

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	mq "github.com/apache/rocketmq-client-go/v2/consumer"
	mqerrors "github.com/apache/rocketmq-client-go/v2/errors"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// Every client here is given a resolver, because the default one asks a third
// party's host; and a random name, because clients of one name are shared.

func init() {
	if os.Getenv("ROCKETMQ_GO_LOG_LEVEL") == "" {
		rlog.SetLogger(silence{})
	}
}

type silence struct{}

func (silence) Debug(string, map[string]any)   {}
func (silence) Info(string, map[string]any)    {}
func (silence) Warning(string, map[string]any) {}
func (silence) Error(string, map[string]any)   {}
func (silence) Fatal(string, map[string]any)   {}
func (silence) Level(string)                   {}
func (silence) OutputPath(string) error        { return nil }

// processTLS guards the client's one TLS setting.
var processTLS struct {
	sync.Mutex
	on    bool
	users int
}

type clients struct {
	producer rocketmq.Producer
	admin    admin.Admin

	readerMu sync.Mutex
	reader   puller // nil until needed
	closed   bool   // a read that was abandoned must not start it
}

// A puller is the client's pull consumer, whose type is not exported.
type puller interface {
	rocketmq.PullConsumer
	Rebalance()
}

func (b *broker) resolver() primitive.NsResolver {
	addresses := make([]string, len(b.config.NameServers))
	for i, address := range b.config.NameServers {
		addresses[i] = "http://" + address // without this the client refuses host names
	}
	return primitive.NewPassthroughResolver(addresses)
}

func (b *broker) credentials() primitive.Credentials {
	return primitive.Credentials{AccessKey: b.config.AccessKey, SecretKey: b.config.SecretKey}
}

func (b *broker) connect() (err error) {
	processTLS.Lock()
	defer processTLS.Unlock()
	options := []producer.Option{
		producer.WithNsResolver(b.resolver()), producer.WithCredentials(b.credentials()),
		producer.WithInstanceName(rand.Text()), producer.WithGroupName(b.prefix + "producers"),
		producer.WithQueueSelector(byFamily{}),
		producer.WithRetry(0), producer.WithSendMsgTimeout(retry.CallTimeout / 2),
		producer.WithCompressMsgBodyOverHowmuch(4 << 20), // never: it costs more than the rest of a send
	}
	if processTLS.on != b.config.TLSUnverified {
		if processTLS.users > 0 {
			return fmt.Errorf("%w tls_unverified: the client has one setting for the process, and another scheduler has it as %t",
				backend.ErrInvalid, processTLS.on)
		}
		processTLS.on = b.config.TLSUnverified
		options = append(options, producer.WithTls(processTLS.on))
	}
	if b.producer, err = producer.NewDefaultProducer(options...); err != nil {
		return err
	}
	resolver := b.resolver()
	if b.admin, err = admin.NewAdmin(admin.WithResolver(resolver), admin.WithCredentials(b.credentials())); err != nil {
		return errors.Join(err, b.producer.Shutdown())
	}
	// It has checked the addresses now, and would dial them with their prefix.
	copy(resolver.Resolve(), b.config.NameServers)
	// It signs its requests only once it has made this call.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_, _ = b.admin.GetAllSubscriptionGroup(ended, "", 0)
	processTLS.users++
	return b.producer.Start()
}

func (b *broker) newPuller(group, instance string, more ...mq.Option) (puller, error) {
	return mq.NewPullConsumer(append([]mq.Option{
		mq.WithNsResolver(b.resolver()), mq.WithCredentials(b.credentials()),
		mq.WithGroupName(group), mq.WithInstance(instance),
		mq.WithConsumeFromWhere(mq.ConsumeFromFirstOffset), mq.WithPullBatchSize(32),
	}, more...)...)
}

// queuesOf returns none for a topic that does not exist.
func (b *broker) queuesOf(ctx context.Context, topic string) ([]*primitive.MessageQueue, error) {
	queues, err := retry.Abandonable(ctx, func() ([]*primitive.MessageQueue, error) { return b.admin.FetchPublishMessageQueues(ctx, topic) })
	if errors.Is(err, mqerrors.ErrTopicNotExist) {
		return nil, nil
	}
	return queues, err
}

func (b *broker) Close() error {
	processTLS.Lock()
	processTLS.users--
	processTLS.Unlock()
	errs := []error{b.producer.Shutdown(), b.admin.Close()}
	b.readerMu.Lock()
	defer b.readerMu.Unlock()
	if b.closed = true; b.reader != nil {
		errs = append(errs, b.reader.Shutdown())
	}
	return errors.Join(errs...)
}
