package manifest

import "fmt"

// allocatedFields are those of a Service whose values only one Service of a cluster can have.
var allocatedFields = []string{"nodePort", "healthCheckNodePort", "clusterIP", "clusterIPs"}

// Allocated returns the ports and addresses that a Service has to itself.
func Allocated(service map[string]any) []string { return valuesOf(service, allocatedFields...) }

// DropAllocated removes those from a Service.
func DropAllocated(service map[string]any) {
	eachMap(service["spec"], "spec", func(_ string, value map[string]any) { drop(value, allocatedFields...) })
}

// Hosts returns the host names that an Ingress, or a route of any kind, asks for.
func Hosts(object map[string]any) []string {
	return valuesOf(object, "host", "hosts", "hostname", "hostnames", "fqdn")
}

func valuesOf(object map[string]any, keys ...string) (values []string) {
	eachMap(object["spec"], "spec", func(_ string, parent map[string]any) {
		for _, key := range keys {
			items, isList := parent[key].([]any)
			if !isList {
				items = []any{parent[key]}
			}
			for _, item := range items {
				if item != nil && item != "" && item != "None" && item != int64(0) {
					values = append(values, fmt.Sprint(item))
				}
			}
		}
	})
	return values
}
