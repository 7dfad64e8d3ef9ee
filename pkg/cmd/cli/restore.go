package cli

import (
	"context"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/archive"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
)

func (e *env) restore() *cobra.Command {
	var clusterScoped bool
	cmd := &cobra.Command{
		Use:   "restore FILE [NAME...]",
		Short: "Bring a backup into a hub, with every Bundle suspended",
		Long: `Create the members, Integrations and Bundles of a backup that the hub lacks. What it
already has is left alone, so an interrupted restore can be run again.

With NAME, -n or --cluster-scoped, only the Bundles that match come back, and no
member or Integration does.

The Bundles come back suspended, because the members may have moved on since.
Check each with "diff NAME", then resume. They recognise their objects, so nothing
is created again. For that the hub must have the name that it had.

What a restored Bundle would delete from a member is held until you approve it.`,
		Example: `  flotilla restore hub.backup
  flotilla diff web -n shop
  flotilla resume --restored

  # Only one Bundle, which was deleted by mistake
  flotilla restore hub.backup web -n shop

  gpg --decrypt hub.backup.gpg | flotilla restore -`,
		Args: takes(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			backup, err := e.readBackup(args[0])
			if err != nil {
				return err
			}
			namespace, explicit, err := e.namespace()
			if err != nil {
				return err
			}
			if !explicit {
				namespace = ""
			}
			names := args[1:]
			onlySome := explicit || clusterScoped || len(names) > 0
			if onlySome {
				if err := backup.Pick(namespace, clusterScoped, names); err != nil {
					return err
				}
			}
			return e.restoreHub(cmd.Context(), backup)
		},
	}
	cmd.Flags().BoolVar(&clusterScoped, "cluster-scoped", false, "restore only ClusterBundles")
	return cmd
}

func (e *env) readBackup(path string) (*archive.Backup, error) {
	if path == "-" {
		return archive.Decode(e.In)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	backup, err := archive.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return backup, nil
}

func (e *env) restoreHub(ctx context.Context, backup *archive.Backup) error {
	if err := e.connect(); err != nil {
		return err
	}
	identity, err := e.hub.Identity(ctx)
	if err != nil {
		return err
	}
	if identity.Name != backup.Hub {
		err := fmt.Errorf("the backup is of the hub %s, and this is %s, which would not recognise its objects",
			backup.Hub, identity.Name)
		return advise(err, "Nothing was changed. Make sure that the old hub has stopped, "+
			"start this server with --hub-name=%s (in the chart: --set hubName=%[1]s), and restore again.", backup.Hub)
	}
	// This shows that the server answers, before anything is written to the host.
	if _, err := e.hub.Members(ctx); err != nil {
		return err
	}
	e.say("Restoring a backup that is %s old.", view.Age(backup.Time, time.Now()))
	if err := e.restoreHostObjects(ctx, backup, identity.Namespace); err != nil {
		return err
	}
	for _, member := range backup.Members {
		if err := e.restoreMember(ctx, member, identity.Namespace); err != nil {
			return fmt.Errorf("restoring the member %s: %w", member.Metadata.Name, err)
		}
	}
	for _, integration := range backup.Integrations {
		if err := e.restoreIntegration(ctx, integration); err != nil {
			return err
		}
	}
	if err := e.restoreBundles(ctx, backup); err != nil {
		return err
	}
	e.say("To see what a Bundle would change: %s diff NAME -n NAMESPACE\n"+
		"To resume all that ran before:     %[1]s resume --restored", e.program)
	return nil
}

// restoreHostObjects creates the saved namespaces and Secrets that the host lacks.
func (e *env) restoreHostObjects(ctx context.Context, backup *archive.Backup, hubNamespace string) error {
	namespaces := e.hub.Core.Namespaces()
	for _, saved := range backup.Namespaces {
		_, err := namespaces.Get(ctx, saved.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: saved.ObjectMeta()},
				metav1.CreateOptions{FieldManager: hub.FieldManager})
		}
		if err != nil {
			return fmt.Errorf("restoring the namespace %s: %w", saved.Name, err)
		}
	}
	for _, saved := range backup.Credentials {
		secret := &corev1.Secret{ObjectMeta: saved.Metadata.ObjectMeta(), Type: saved.Type, Data: saved.Data}
		secret.Namespace = hubNamespace
		// A Secret that exists is left as it is, because it has the newer token.
		_, err := e.hub.Core.Secrets(hubNamespace).Create(ctx, secret,
			metav1.CreateOptions{FieldManager: hub.FieldManager})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("restoring the Secret %s: %w", secret.Name, err)
		}
	}
	return nil
}
