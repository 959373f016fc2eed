package spans

import "testing"

func FuzzParseEndpoint(f *testing.F) {
	for _, seed := range []string{"jaeger:4317", "grpc://jaeger:4317", "https://[::1]:4318/v1/traces/", "://", "%"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, endpoint string) {
		if address, err := parseEndpoint(endpoint); err == nil && address.Hostname() == "" {
			t.Errorf("%q was taken though it has no host", endpoint)
		}
	})
}

func TestAMistypedEndpointIsRefused(t *testing.T) {
	for _, mistyped := range []string{
		"htp:/127.0.0.1:4318", "http:/jaeger:4318", "http//jaeger:4318", "http:jaeger:4318", "htp://jaeger:4318", "jaeger:",
		"jaeger:43170000", "jaeger:0", "jaeger;4317", "127.0.0.1.4317", "4317", "jaeger:4317,other:4317", "http:///v1/traces",
	} {
		if Check(mistyped) == nil {
			t.Errorf("%q was taken", mistyped)
		}
	}
	for _, right := range []string{
		"jaeger", " otel_collector.monitoring.svc.:4317 ", "grpc://10.0.0.1:4317", "[::1]:4317", "HTTPS://api.example.com/otlp/v1/traces/",
	} {
		if err := Check(right); err != nil {
			t.Error(err)
		}
	}
}

func TestTheStandardSwitchesTurnExportOff(t *testing.T) {
	for name, value := range map[string]string{"OTEL_SDK_DISABLED": "TRUE", "OTEL_TRACES_EXPORTER": "none"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			if target, err := findCollector("jaeger:4317"); target != nil || err != nil {
				t.Errorf("got %+v, %v", target, err)
			}
		})
	}
}
