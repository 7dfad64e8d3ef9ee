package fleet

import (
	"os"
	"path/filepath"
)

// AuditedName is the name of the ConfigMaps whose requests a member with Member.Audited logs.
// A log of all requests would slow every test down.
const AuditedName = "audited"

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, resources: [{group: "", resources: [configmaps], resourceNames: [` + AuditedName + `]}]}]
`

// prepareAudit returns the arguments of kube-apiserver for its audit log, if it is to keep one.
func (c *Cluster) prepareAudit() ([]string, error) {
	if !c.audited {
		return nil, nil
	}
	err := os.WriteFile(filepath.Join(c.dir, "audit.yaml"), []byte(auditPolicy), 0o600)
	return []string{"--audit-policy-file=audit.yaml", "--audit-log-path=" + c.AuditLog()}, err
}

// AuditLog returns the path of the cluster's audit log, which has one event in JSON on each line.
func (c *Cluster) AuditLog() string { return filepath.Join(c.dir, "audit.jsonl") }
