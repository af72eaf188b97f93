package egress

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"sbx/internal/record"
)

const (
	// maxReadBody bounds a body that is parsed to tell a read from a write. A larger one is a write.
	maxReadBody = 1 << 20
	bodyTimeout = time.Minute
	// roomPatience is how long a body waits for others to leave it room.
	roomPatience = 10 * time.Second
)

var errNoRoom = errors.New("other requests hold all the room")

// awaitRoom takes size from room, or returns errNoRoom once patience has passed.
func awaitRoom(ctx context.Context, room *semaphore.Weighted, size int64, patience time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errNoRoom)
	defer cancel()
	if room.Acquire(ctx, size) != nil {
		return context.Cause(ctx)
	}
	return nil
}

func refuseBody() *refusal {
	return refuse(ruleBusy, "the bodies of open calls fill the %d MiB that sbx holds at once: try again when one has ended", maxCallBodies>>20)
}

// readForm recognises the reads that only their body tells from a write. The bytes that it read are those sent on.
func (p *Proxy) readForm(w http.ResponseWriter, x *exchange) *refusal {
	r := x.in
	if r.Method != http.MethodPost || r.ContentLength > maxReadBody {
		return nil
	}
	form, onlyReads := record.GraphQLQuery, bodyOnlyQueries
	if strings.HasSuffix(x.path.escaped, "/objects/batch") {
		form, onlyReads = record.LFSDownload, asksForDownloads
	} else if !isGraphQLEndpoint(x.path) {
		return nil
	}
	// A server may prefer the URL's parameters to the body, or read other text from the same bytes.
	mediaType, isUTF8 := mediaTypeOf(r)
	if !isUTF8 || r.URL.RawQuery != "" || r.Header["Content-Encoding"] != nil {
		return nil // it is judged as a write
	}
	body, whole, err := p.readBody(w, x, maxReadBody)
	if errors.Is(err, errNoRoom) {
		return refuseBody()
	} else if err != nil {
		return refuse(ruleMalformed, "the body must arrive whole within a minute")
	}
	x.body = io.MultiReader(bytes.NewReader(body), r.Body)
	if whole {
		x.body = bytes.NewReader(body)
		if utf8.Valid(body) && onlyReads(mediaType, body) {
			x.accesses[0].form = form
		}
	}
	return nil
}

// readBody returns the body, or the start of one that is longer than limit.
func (p *Proxy) readBody(w http.ResponseWriter, x *exchange, limit int64) (body []byte, whole bool, err error) {
	size := x.in.ContentLength
	if size > limit {
		return nil, false, nil
	}
	if size < 0 {
		size = limit + 1
	}
	if err := awaitRoom(x.in.Context(), p.bodies, size, roomPatience); err != nil {
		return nil, false, err
	}
	control := http.NewResponseController(w)
	if err = control.SetReadDeadline(time.Now().Add(bodyTimeout)); err == nil {
		read := bytes.NewBuffer(make([]byte, 0, max(x.in.ContentLength, 0)+bytes.MinRead))
		_, err = read.ReadFrom(io.LimitReader(x.in.Body, size+1))
		body = read.Bytes()
	}
	x.buffered = min(int64(len(body)), size)
	p.bodies.Release(size - x.buffered)
	if err != nil {
		return nil, false, err
	}
	return body, int64(len(body)) <= limit, control.SetReadDeadline(time.Time{})
}

func asksForDownloads(mediaType string, body []byte) bool {
	fields, ok := readFields(body, "operation", "transfers", "ref", "objects", "hash_algo")
	return ok && mediaType == "application/vnd.git-lfs+json" && string(fields["operation"]) == `"download"`
}

// readFields reads a JSON object that every parser reads alike: each key is a known one, in that very case, and comes once.
func readFields(data []byte, known ...string) (fields map[string]json.RawMessage, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if start, _ := decoder.Token(); start != json.Delim('{') || !json.Valid(data) {
		return nil, false
	}
	fields = map[string]json.RawMessage{}
	for decoder.More() {
		token, _ := decoder.Token() // the data is valid
		key, _ := token.(string)
		var value json.RawMessage
		if decoder.Decode(&value) != nil || fields[key] != nil || !slices.Contains(known, key) {
			return nil, false
		}
		fields[key] = value
	}
	return fields, true
}

// mediaTypeOf also reports whether the request's Content-Type is sound, and names no charset but UTF-8.
func mediaTypeOf(r *http.Request) (_ string, isUTF8 bool) {
	mediaType, parameters, err := mime.ParseMediaType(strings.Join(r.Header["Content-Type"], ","))
	return mediaType, err == nil && strings.EqualFold(cmp.Or(parameters["charset"], "utf-8"), "utf-8")
}
