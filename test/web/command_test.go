package web

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

const token = "s3cret"

// startCommand runs tarry serve, and returns the address that it has printed.
func startCommand(t *testing.T, program, url string) (cmd *exec.Cmd, address string) {
	var log tarrytest.Log
	cmd = exec.CommandContext(t.Context(), program, "serve", "--listen", "0")
	cmd.Env, cmd.Stderr = append(os.Environ(), "TARRY_URL="+url, "TARRY_TOKEN="+token+"\n"), &log
	tarrytest.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	printed := regexp.MustCompile(`http://(127\.0\.0\.1:\d+)/`)
	tarrytest.Eventually(t, "the address", func() bool { return printed.MatchString(log.String()) })
	return cmd, printed.FindStringSubmatch(log.String())[1]
}

// send begins a request to schedule, and leaves it to the caller to finish.
func send(t *testing.T, address, rest string) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	tarrytest.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	tarrytest.Must(t, conn.SetDeadline(time.Now().Add(tarrytest.Patience)))
	_, err = fmt.Fprintf(conn, "POST /v1/queues/q/tasks HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s", token, rest)
	tarrytest.Must(t, err)
	return conn
}

func expectStatus(t *testing.T, answers *bufio.Reader, want int) {
	t.Helper()
	answer, err := http.ReadResponse(answers, nil)
	tarrytest.Must(t, err)
	defer answer.Body.Close()
	if answer.StatusCode != want {
		t.Errorf("got %s, want %d", answer.Status, want)
	}
}

func TestTheCommand(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "tarry")
	_, err := tarrytest.Command(t.Context(), "../..", "go", "build", "-buildvcs=false", "-o", program, "./cmd/tarry")
	tarrytest.Must(t, err)
	for name, test := range map[string]func(*testing.T, *exec.Cmd, string, tarry.Scheduler){
		"TheManualsExamples": theManualsExamples, "SlowAndLargeRequests": slowAndLargeRequests, "SIGTERMDrains": sigtermDrains,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := isolated(t, "sqlite")
			cmd, address := startCommand(t, program, url)
			test(t, cmd, address, tarrytest.Open(t, url))
		})
	}
}

func theManualsExamples(t *testing.T, _ *exec.Cmd, address string, s tarry.Scheduler) {
	tarrytest.Request(t, http.MethodGet, "http://"+address, "").Expect(t, http.StatusUnauthorized)
	tarrytest.Request(t, http.MethodGet, "http://"+address, "", "Host", "example.com", "Authorization", "Bearer "+token).Expect(t, http.StatusForbidden)
	for _, example := range []struct{ after, interpreter, order string }{{"With curl", "sh", "42"}, {"With Python", "python3", "43"}} {
		code := strings.ReplaceAll(tarrytest.CodeBlock(t, "../../docs/http-api.md", example.after), "localhost:8080", address)
		out, err := tarrytest.Command(t.Context(), "", "env", "TARRY_TOKEN="+token, "no_proxy=*", example.interpreter, "-c", code)
		tarrytest.Must(t, err)
		task, err := tarry.Get(t.Context(), s, "close", "order-"+example.order)
		if err != nil || !strings.Contains(out, task.ID) || string(task.Payload) != `{"order":`+example.order+"}" || time.Until(task.At) < 25*time.Minute {
			t.Errorf("%s printed %s and stored %+v (%v)", example.interpreter, out, task, err)
		}
	}
}

func slowAndLargeRequests(t *testing.T, _ *exec.Cmd, address string, s tarry.Scheduler) {
	const limit = 16 << 20
	slowHeaders, slowBody := send(t, address, "X-More: "), send(t, address, "Content-Length: 100\r\n\r\n{}")
	expectStatus(t, bufio.NewReader(send(t, address, fmt.Sprintf("Content-Length: %d\r\n\r\n", limit+1))), http.StatusRequestEntityTooLarge)
	endless := send(t, address, fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n{}%s", 2*limit, strings.Repeat(" ", limit)))
	expectStatus(t, bufio.NewReader(endless), http.StatusRequestEntityTooLarge)
	if _, err := io.ReadAll(slowHeaders); err != nil {
		t.Errorf("a client that never ends its headers stays connected: %v", err)
	}
	expectStatus(t, bufio.NewReader(slowBody), http.StatusRequestTimeout)
	if queues, err := tarry.Queues(t.Context(), s); len(queues) > 0 || err != nil {
		t.Errorf("%q have tasks (%v)", queues, err)
	}
}

func sigtermDrains(t *testing.T, cmd *exec.Cmd, address string, s tarry.Scheduler) {
	const body = `{"id": "late"}`
	conn := send(t, address, fmt.Sprintf("Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body)))
	answers := bufio.NewReader(conn)
	expectStatus(t, answers, http.StatusContinue)
	tarrytest.Must(t, cmd.Process.Signal(syscall.SIGTERM))
	tarrytest.Eventually(t, "new connections to be refused", func() bool {
		other, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err != nil || other.Close() != nil
	})
	_, err := io.WriteString(conn, body)
	tarrytest.Must(t, err)
	expectStatus(t, answers, http.StatusCreated)
	tarrytest.Must(t, cmd.Wait())
	_, err = tarry.Get(t.Context(), s, "q", "late")
	tarrytest.Must(t, err)
}
