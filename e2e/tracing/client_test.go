package tracing_test

import (
	"context"
	"io"
	"maps"
	"net/http"
)

type reply struct {
	status int
	header http.Header
	body   string
}

func send(ctx context.Context, method, url string, header http.Header) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return reply{}, err
	}
	maps.Copy(request.Header, header)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}, err
}
