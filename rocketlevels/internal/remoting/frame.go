package remoting

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"
)

// A frame is a request or an answer. On the wire it is:
//
//	length         4 bytes, of all that follows
//	header's form  1 byte: JSON or binary
//	header's size  3 bytes
//	header, body
type frame struct {
	Code   Code   `json:"code"`
	ID     int32  `json:"opaque"` // an answer has its request's; a server's own can be negative
	Flag   uint32 `json:"flag"`
	Remark string `json:"remark"`
	Fields fields `json:"extFields"`

	body []byte
	hold time.Duration // how long the server may rightly keep a request waiting
}

const (
	jsonHeader, binaryHeader = 0, 1
	answerFlag               = 1
	// maxFrame is the servers' own limit.
	maxFrame = 16 << 20

	// Servers choose the form of some answers by the client's version.
	languageGo, clientVersion = 9, 317
)

var errMalformed = errors.New("the server's answer is not in RocketMQ's protocol")

type fields map[string]string

func (f fields) number(name string) (int64, error) {
	n, err := strconv.ParseInt(f[name], 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: it lacks %s", errMalformed, name)
	}
	return n, nil
}

func decimal[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// sign covers the fields' values, in the order of their names, and the body.
func (f *frame) sign(accessKey, secretKey string) {
	f.Fields["AccessKey"] = accessKey
	mac := hmac.New(sha1.New, []byte(secretKey))
	for _, name := range slices.Sorted(maps.Keys(f.Fields)) {
		mac.Write([]byte(f.Fields[name]))
	}
	mac.Write(f.body)
	f.Fields["Signature"] = base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// head returns all of a request but its body.
func (f *frame) head() []byte {
	be := binary.BigEndian
	data := be.AppendUint16(make([]byte, 8, 512), uint16(f.Code))
	data = be.AppendUint16(append(data, languageGo), clientVersion)
	data = be.AppendUint32(be.AppendUint32(data, uint32(f.ID)), f.Flag)
	data = be.AppendUint64(data, 0) // no remark, and room for the fields' size
	start := len(data)
	for name, value := range f.Fields {
		data = append(be.AppendUint16(data, uint16(len(name))), name...)
		data = append(be.AppendUint32(data, uint32(len(value))), value...)
	}
	be.PutUint32(data[start-4:], uint32(len(data)-start))
	be.PutUint32(data[4:], binaryHeader<<24|uint32(len(data)-8))
	be.PutUint32(data, uint32(len(data)-4+len(f.body)))
	return data
}

func readFrame(from io.Reader) (f frame, err error) {
	var length [4]byte
	if _, err := io.ReadFull(from, length[:]); err != nil {
		return f, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > maxFrame {
		return f, errMalformed
	}
	r := reader{rest: make([]byte, size)}
	if _, err := io.ReadFull(from, r.rest); err != nil {
		return f, err
	}
	form, header := r.number(1), r.sized(3)
	f.body = r.rest
	switch {
	case r.short:
	case form == jsonHeader && json.Unmarshal(header, &f) == nil, form == binaryHeader && f.decodeHeader(header):
		return f, nil
	}
	return f, errMalformed
}

func (f *frame) decodeHeader(header []byte) (ok bool) {
	r := reader{rest: header}
	f.Code = Code(r.number(2))
	r.take(3) // the language and the version
	f.ID, f.Flag, f.Remark, f.Fields = int32(r.number(4)), uint32(r.number(4)), string(r.sized(4)), fields{}
	list := reader{rest: r.sized(4)}
	for len(list.rest) > 0 {
		name := string(list.sized(2))
		f.Fields[name] = string(list.sized(4))
	}
	return !r.short && !list.short
}

// A reader takes big-endian fields. Past the end it gives zeros, and notes that.
type reader struct {
	rest  []byte
	short bool
}

func (r *reader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.rest)) {
		r.rest, r.short = nil, true
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) number(width int64) (n int64) {
	for _, b := range r.take(width) {
		n = n<<8 | int64(b)
	}
	return n
}

// sized takes bytes that follow their length.
func (r *reader) sized(width int64) []byte { return r.take(r.number(width)) }
