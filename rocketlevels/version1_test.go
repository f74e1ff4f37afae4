package rocketlevels

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/tarry-go/tarry/internal/tarrytest"
)

// The names here are format version 1, and never change.
func TestVersion1Opens(t *testing.T) {
	t.Parallel()
	url, b := isolate(t, "rocketmq")
	ns := b.config.Namespace
	dead := primitive.NewMessage(ns+"-dead-close", tarrytest.Version1Bytes(t, "rocketmq-dead")).WithTag("dead").WithKeys([]string{"62-0"})
	for _, m := range []*primitive.Message{primitive.NewMessage(ns+"-tasks-close", tarrytest.Version1Bytes(t, "rocketmq-parcel")), dead} {
		tarrytest.Must(t, b.sendMessage(t.Context(), m))
	}
	tarrytest.ExpectVersion1(t, url)
	if group := b.topic(workersGroup, "close"); group != ns+"-workers-close" {
		t.Errorf("the group, which has the offsets, is now %s", group)
	}
}
