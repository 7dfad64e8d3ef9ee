package v1alpha1

// The marks that Flotilla puts on objects in members.
const (
	// FieldManager is the manager of every field that Flotilla applies.
	FieldManager = "flotilla"
	// LabelHub holds the name of the hub that delivered the object.
	LabelHub = "flotilla.dev/hub"
	// AnnotationOwner holds "Bundle/<namespace>/<name>" or "ClusterBundle/<name>".
	AnnotationOwner = "flotilla.dev/owner"
	// AnnotationHash holds a digest of the hub and of the manifest as it was applied.
	AnnotationHash = "flotilla.dev/hash"
	// AnnotationAdopted is "true" on an object that existed before its Bundle took it.
	AnnotationAdopted = "flotilla.dev/adopted"
	// AnnotationHelmRelease holds <namespace>/<name> of the release on an object that a chart adopted from Helm.
	// It is deleted when the chart drops it.
	AnnotationHelmRelease = "flotilla.dev/helm-release"
	// AnnotationChartVersion holds "<chart>@<version>" on a CRD that comes from that chart's folder crds.
	AnnotationChartVersion = "flotilla.dev/chart-version"
	// AnnotationReleasedBy holds "<hub>,<owner>,<UID of the object>" on an object that was released, and then
	// ",created" unless it had been adopted. That owner takes it back whatever its adoption policy.
	AnnotationReleasedBy = "flotilla.dev/released-by"
	// AnnotationCreatedBy holds the name of the hub on a namespace that it created
	// because objects needed it.
	AnnotationCreatedBy = "flotilla.dev/created-by"
	// AnnotationHook is on an object that is a hook of a chart. It begins with the name of the chart.
	AnnotationHook = "flotilla.dev/hook"
	// AnnotationConfidential lists, as JSON pointers in a JSON list, the fields of a chart's object
	// that depend on a random value, on valuesFrom or on a Secret that was looked up.
	AnnotationConfidential = "flotilla.dev/confidential"
	// AnnotationSharedWith lists, with commas, the well-known controllers that keep a part
	// of a value which Flotilla has to write as a whole.
	AnnotationSharedWith = "flotilla.dev/shared-with"
	// AnnotationConfig, on a pod template, changes with the ConfigMaps and Secrets that the pods use.
	AnnotationConfig = "flotilla.dev/config"
	// LabelRecord holds the name of the hub on the Secret that is the record of a Bundle.
	LabelRecord = "flotilla.dev/record"
)

// The annotations with which users steer the delivery of one object.
const (
	// AnnotationPrune is "false" to release the object instead of deleting it, or
	// "true" to delete one that would be released.
	AnnotationPrune = "flotilla.dev/prune"
	// AnnotationRecreate is "true" to allow deleting and creating the object when
	// an immutable field changes.
	AnnotationRecreate = "flotilla.dev/recreate"
	// AnnotationHold is "true", on the live object in a member, to stop Flotilla
	// from writing or deleting it.
	AnnotationHold = "flotilla.dev/hold"
	// AnnotationWave is a whole number, 0 if unset. A change is written to an object only
	// once those of lower waves are Ready.
	AnnotationWave = "flotilla.dev/wave"
	// AnnotationRun, on a Job, says how often it runs.
	AnnotationRun = "flotilla.dev/run"
	// RunOnce, as its value, means once in each member for each distinct manifest.
	RunOnce = "Once"
)

// The marks on objects of the hub.
const (
	// Finalizer keeps a Bundle, ClusterBundle or MemberCluster until its objects
	// have been deleted or released.
	Finalizer = "flotilla.dev/delivery"
	// LabelBundle holds, on a revision, the name of its Bundle.
	LabelBundle = "flotilla.dev/bundle"
	// LabelBundleUID holds, on a revision, the UID of its Bundle.
	LabelBundleUID = "flotilla.dev/bundle-uid"
	// AnnotationPreviewMember, on a Bundle posted to preview, names the one member
	// to examine and asks for its rendered objects.
	AnnotationPreviewMember = "flotilla.dev/preview-member"
	// AnnotationPreviewDeletion is "true" on a Bundle posted to preview, to ask what deleting it would do.
	AnnotationPreviewDeletion = "flotilla.dev/preview-deletion"
	// AnnotationPreviewRevision, on a Bundle posted to preview, holds the number of a revision. The stored Bundle is
	// then previewed with that revision's content, which takes no right to write.
	AnnotationPreviewRevision = "flotilla.dev/preview-revision"
	// AnnotationPreviewRepository, on a Bundle posted to preview, names a repository whose sources are read at
	// AnnotationPreviewRef. The answer is the difference from the stored Bundle, with stand-ins for all that is secret.
	AnnotationPreviewRepository = "flotilla.dev/preview-repository"
	// AnnotationPreviewRef holds the branch, tag, commit or other ref for AnnotationPreviewRepository.
	AnnotationPreviewRef = "flotilla.dev/preview-ref"
	// AnnotationPreviewPromotion, beside AnnotationPreviewRevision, holds the number of a revision of the Bundle that
	// promoteFrom names. The stored Bundle is then previewed as it would be after that promotion.
	AnnotationPreviewPromotion = "flotilla.dev/preview-promotion"
	// AnnotationLastEvent holds, on a revision, a digest of the last event that its story was given.
	AnnotationLastEvent = "flotilla.dev/last-event"
	// AnnotationChangeCause, on a Bundle, says why its content is being changed. The revision keeps it.
	AnnotationChangeCause = "kubernetes.io/change-cause"
	// AnnotationRestore says how far a Bundle has come that is back from a backup or
	// from an older copy of the server's data.
	AnnotationRestore = "flotilla.dev/restore"
	// RestoreIncomplete, as its value, means that revisions or status are still missing.
	RestoreIncomplete = "Incomplete"
	// RestoreAwaitingResume means that the Bundle is suspended only because it is back.
	RestoreAwaitingResume = "AwaitingResume"
	// AnnotationRollback holds, on a Bundle, the number of the latest revision that a rollback made.
	AnnotationRollback = "flotilla.dev/rollback"
	// AnnotationRollbackTo holds, on a Bundle, the number of the revision whose commits and versions that one has.
	AnnotationRollbackTo = "flotilla.dev/rollback-to"
	// AnnotationSkipDeleteHooks is "true" on a Bundle whose charts are to be removed without their delete hooks.
	AnnotationSkipDeleteHooks = "flotilla.dev/skip-delete-hooks"
	// AnnotationSourceLabels lists, with commas, the labels that a MemberCluster has from its source.
	AnnotationSourceLabels = "flotilla.dev/source-labels"
	// AnnotationRenewToken is "true" on a kubeconfig Secret whose ServiceAccount
	// token the server is to renew before it expires.
	AnnotationRenewToken = "flotilla.dev/renew-token"
)

// The verbs of RBAC that Flotilla asks about, besides the usual ones.
const (
	// VerbApprove, on a MemberCluster, allows approving changes for it.
	VerbApprove = "approve"
	// VerbEmergency, on a Bundle and on its MemberClusters, allows passing their gates.
	VerbEmergency = "emergency"
)

// The types of conditions.
const (
	// ConditionReady is true of a member that can be used, and of a Bundle whose
	// latest revision runs in all of its members, of which it has at least one.
	// It is true of an Integration whose last use succeeded.
	ConditionReady = "Ready"
	// ConditionSearched is false of a member that has joined until it has been searched
	// for objects that this hub delivered earlier. If it is absent, it counts as true.
	ConditionSearched = "Searched"
	// ConditionApplied is true when all of a Bundle's members have every object
	// of its latest revision.
	ConditionApplied = "Applied"
	// ConditionReconciling is true while Flotilla is working towards the spec.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is true when the Bundle will not become Ready, or go away,
	// unless somebody acts.
	ConditionStalled = "Stalled"
	// ConditionSourcesReady is true of a Bundle whose sources and versions were all read, and could be used, when
	// they were last looked up. A Bundle can be Ready while it is false.
	ConditionSourcesReady = "SourcesReady"
)
