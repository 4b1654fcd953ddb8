package configs

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"
)

// No error here quotes its input: URLs carry passwords, and a secret can land under the wrong key.

func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil || !isPort(port) || strings.ContainsAny(host, "/ ") {
		return errors.New(`must be host:port, such as 127.0.0.1:4100, "[::1]:4100", or ":4100" for every interface`)
	}
	return nil
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func hasServer(u *url.URL) bool {
	return u.Hostname() != "" && (u.Port() == "" || isPort(u.Port()))
}

func parseHTTPURL(text, example string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || !hasServer(u) || strings.Contains(text, " ") {
		return nil, fmt.Errorf("must be an http:// or https:// URL, such as %s", example)
	}
	return u, nil
}

func checkBaseURL(text string) error {
	u, err := parseHTTPURL(text, "https://api.openai.com/v1")
	switch {
	case err != nil:
		return err
	case u.User != nil:
		return errors.New("must not hold a user or password; use api_key, or Authorization under headers")
	case u.Fragment != "":
		return errors.New("must not have a #fragment; write a # in the path or query as %23")
	case strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/chat/completions"):
		return errors.New("must stop before /chat/completions, which the gateway adds")
	}
	return nil
}

var redisDatabase = regexp.MustCompile(`^/?\d*$`)

func checkRedisURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != "redis" && u.Scheme != "rediss") || !hasServer(u) || !redisDatabase.MatchString(u.Path) || u.Fragment != "" {
		return errors.New("must look like redis://[user:password@]host:6379[/0], or rediss:// for TLS; percent-encode a password's punctuation")
	}
	return nil
}

func checkOneLine(text string) error {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("must be one line, with no control characters")
	}
	return nil
}

func checkKey(key Secret) error {
	if strings.ContainsFunc(string(key), unicode.IsSpace) {
		return errors.New(`must be one key, with no spaces or line breaks and no "Bearer"`)
	}
	return checkOneLine(string(key))
}

func checkHeaderName(name string) error {
	if !httpguts.ValidHeaderFieldName(name) {
		return errors.New("must be a header's name alone, such as api-key")
	}
	switch strings.ToLower(name) {
	case "content-length", "transfer-encoding", "connection", "accept-encoding", "expect", "upgrade", "te", "trailer":
		return errors.New("is a header that the gateway controls; remove it")
	}
	return nil
}
