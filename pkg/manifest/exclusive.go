package manifest

import "fmt"

// allocatedFields are the fields of a Service whose values no other Service of the cluster can have.
var allocatedFields = []string{"nodePort", "healthCheckNodePort", "clusterIP", "clusterIPs"}

// Allocated returns the ports and addresses that a Service has to itself.
func Allocated(service map[string]any) []string { return valuesOf(service, allocatedFields...) }

// DropAllocated removes from a Service the ports and addresses that it has to itself.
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
				unset := item == nil || item == "" || item == int64(0)
				if !unset && item != "None" {
					values = append(values, fmt.Sprint(item))
				}
			}
		}
	})
	return values
}
