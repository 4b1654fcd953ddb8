package configs

import "testing"

func TestURLJoinsAsAnSDKWould(t *testing.T) {
	for base, want := range map[string]string{
		"http://h":                        "http://h/v1/chat/completions",
		"http://h/":                       "http://h/v1/chat/completions",
		"http://h/v1":                     "http://h/v1/chat/completions",
		"http://[::1]:80/v1/":             "http://[::1]:80/v1/chat/completions",
		"https://h/v1beta/openai/":        "https://h/v1beta/openai/chat/completions",
		"https://h/d/a%2Fb?api-version=1": "https://h/d/a%2Fb/chat/completions?api-version=1",
	} {
		if got := (&Upstream{BaseURL: base}).URL("chat/completions").String(); got != want {
			t.Errorf("%s gives %s, want %s", base, got, want)
		}
	}
}
