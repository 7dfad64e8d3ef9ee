package integration

import "testing"

func TestTheSameEntryOfADockerConfigurationIsAlwaysTaken(t *testing.T) {
	const config = `{"auths": {"hub.example.com": {}, "https://hub.example.com/v1/access-token": {"username": "token"},
		"https://hub.example.com/v1/": {"username": "me"}, "other.example": {"username": "other"}}}`
	for range 20 {
		login, err := fromDockerConfig([]byte(config), "hub.example.com")
		if login.Username != "me" || err != nil {
			t.Fatalf("got %q, %v", login.Username, err)
		}
	}
}
