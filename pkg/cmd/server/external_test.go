package server

import (
	"net"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/storage/storagebackend"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnEtcdThatHangsUpIsReportedWithTheReason(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil || conn.Close() != nil {
				return
			}
		}
	}()
	url := "http://" + listener.Addr().String()
	err = checkEtcd(t.Context(), storagebackend.TransportConfig{ServerList: []string{url}})
	if err == nil || !strings.Contains(err.Error(), url) || !strings.Contains(err.Error(), "latest balancer error") {
		t.Errorf("got %v", err)
	}
}
