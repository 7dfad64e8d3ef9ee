package v1alpha1

// Reasons of a MemberCluster's Ready condition.
const (
	// ReasonConnected means that the member answers and is the cluster that joined.
	ReasonConnected = "Connected"
	// ReasonKubeconfigMissing means that the Secret, or its key, does not exist.
	ReasonKubeconfigMissing = "KubeconfigMissing"
	// ReasonKubeconfigInvalid means that the kubeconfig is malformed or not allowed.
	ReasonKubeconfigInvalid = "KubeconfigInvalid"
	// ReasonUnauthorized means that the member refuses the credentials.
	ReasonUnauthorized = "Unauthorized"
	// ReasonUnreachable means that the member does not answer.
	ReasonUnreachable = "Unreachable"
	// ReasonIdentityChanged means that another cluster answers than the one that joined.
	ReasonIdentityChanged = "IdentityChanged"
	// ReasonDuplicateCluster means that the cluster has joined under another name.
	ReasonDuplicateCluster = "DuplicateCluster"
	// ReasonAgentNotConnected means that no agent of the member has a tunnel open.
	ReasonAgentNotConnected = "AgentNotConnected"
	// ReasonSourceUnavailable means that the member's source is gone, or cannot be read.
	// A Bundle has it too, when the repository of one of its sources, images or followed charts cannot be read.
	ReasonSourceUnavailable = "SourceUnavailable"
)

// Reasons of a MemberCluster's Searched condition, besides ReasonSucceeded and ReasonProgressing.
const (
	// ReasonSearchFailed means that some kind of the member cannot be listed. The search is tried again.
	ReasonSearchFailed = "SearchFailed"
)

// Reasons for which placement leaves a member out.
const (
	// ReasonMemberNotFound means that no MemberCluster has a listed name.
	ReasonMemberNotFound = "MemberNotFound"
	// ReasonTenantNotAdmitted means that the member's tenants do not admit the namespace.
	ReasonTenantNotAdmitted = "TenantNotAdmitted"
	// ReasonTainted means that the member has a taint that is not tolerated.
	ReasonTainted = "Tainted"
	// ReasonNotPicked means that placement.count was met without the member.
	ReasonNotPicked = "NotPicked"
)

// Reasons for the state of an object, which a member and the Bundle repeat.
const (
	// ReasonApplying means that the latest change has not been written yet.
	ReasonApplying = "Applying"
	// ReasonWaitingForObject means that another object of the Bundle has to come first.
	ReasonWaitingForObject = "WaitingForObject"
	// ReasonKindNotServed means that the member lacks the kind, or that version of it.
	ReasonKindNotServed = "KindNotServed"
	// ReasonRequestFailed means that a request to the member failed and is retried.
	ReasonRequestFailed = "RequestFailed"
	// ReasonRefused means that the member rejects the object as invalid or forbidden.
	ReasonRefused = "Refused"
	// ReasonImmutableField means that the change needs the object to be recreated.
	ReasonImmutableField = "ImmutableField"
	// ReasonOutsideNamespace means that a Bundle carries an object that it may not deliver.
	ReasonOutsideNamespace = "OutsideNamespace"
	// ReasonNeedsServiceAccount means that the object would give a tenant with no
	// ServiceAccount more than the administrator of its namespace has.
	ReasonNeedsServiceAccount = "NeedsServiceAccount"
	// ReasonAutoscalerOverruled means that the workload is Ready with its share of divided
	// replicas, which an autoscaler that the Bundle does not list has tried to change.
	ReasonAutoscalerOverruled = "AutoscalerOverruled"
	// ReasonAlreadyExists means that the object exists and adoption does not allow taking it.
	ReasonAlreadyExists = "AlreadyExists"
	// ReasonOwnedByOther means that another Bundle, hub or controller owns the object.
	ReasonOwnedByOther = "OwnedByOther"
	// ReasonFieldsChanged means that the object has drifted and drift.mode is Report.
	ReasonFieldsChanged = "FieldsChanged"
	// ReasonFieldsContested means that another writer keeps changing the object back.
	ReasonFieldsContested = "FieldsContested"
	// ReasonFieldsUndeclared means that the object has fields which the Bundle does not set, and drift.undeclared reports them.
	ReasonFieldsUndeclared = "FieldsUndeclared"
	// ReasonInUse means that the object is to be deleted, and one that stays still needs it.
	ReasonInUse = "InUse"
	// ReasonPrunesHeld means that deleting the object needs an approval, because of spec.maxPrunes, a restore,
	// or its kind.
	ReasonPrunesHeld = "PrunesHeld"
	// ReasonHeld means that the object has the hold annotation.
	ReasonHeld = "Held"
	// ReasonHostValuesHeld means that the object depends on something of the host whose change waits at the member's gate.
	ReasonHostValuesHeld = "HostValuesHeld"
	// ReasonGateClosed means that the object differs, and that the member's gate has not let in what the Bundle has.
	ReasonGateClosed = "GateClosed"
	// ReasonNotReady means that the object is applied but not yet running.
	ReasonNotReady = "NotReady"
	// ReasonUnhealthy means that the object is applied and has failed.
	ReasonUnhealthy = "Unhealthy"
	// ReasonTerminating means that the object is being deleted and is not gone yet.
	ReasonTerminating = "Terminating"
	// ReasonDeleteFailed means that the member did not let the object be deleted or released.
	ReasonDeleteFailed = "DeleteFailed"
	// ReasonAwaitingHandover means that another Bundle, or a later revision, is about to take the object.
	ReasonAwaitingHandover = "AwaitingHandover"
	// ReasonAwaitingChart means that the object stays until it is known whether a folder or a chart takes it.
	ReasonAwaitingChart = "AwaitingChart"
	// ReasonAwaitingCommit means that the object stays until another Bundle has resolved the commit that dropped it.
	ReasonAwaitingCommit = "AwaitingCommit"
	// ReasonWaitingForWave means that an object of an earlier wave is not Ready.
	ReasonWaitingForWave = "WaitingForWave"
	// ReasonWaveFailed means that an object of an earlier wave has failed.
	ReasonWaveFailed = "WaveFailed"
	// ReasonWaitingForHook means that a hook of a chart has not finished.
	ReasonWaitingForHook = "WaitingForHook"
	// ReasonHookFailed means that a hook of a chart has failed.
	ReasonHookFailed = "HookFailed"
)

// Reasons for the state of a Bundle in a member.
const (
	// ReasonRenderFailed means that an override, a variable or a chart failed for the member.
	ReasonRenderFailed = "RenderFailed"
	// ReasonChartUnavailable means that the archive of a chart cannot be fetched or used.
	ReasonChartUnavailable = "ChartUnavailable"
	// ReasonWouldReplaceSecret means that a chart would drop or replace a random value that a Secret has.
	ReasonWouldReplaceSecret = "WouldReplaceSecret"
	// ReasonRecordUnavailable means that the Bundle's record in the member cannot be read or written.
	ReasonRecordUnavailable = "RecordUnavailable"
	// ReasonRecordLost means that the Bundle's record in the member is gone, or is an older copy.
	ReasonRecordLost = "RecordLost"
	// ReasonCapabilitiesChanged means that the member is Ready, and that a chart would render otherwise
	// for the version and the APIs that it has now.
	ReasonCapabilitiesChanged = "CapabilitiesChanged"
	// ReasonCertificateDue means that the member is Ready, and that a certificate which a chart drew
	// is past two thirds of its life.
	ReasonCertificateDue = "CertificateDue"
	// ReasonRevisionMissing means that the revision that the member runs was deleted.
	ReasonRevisionMissing = "RevisionMissing"
	// ReasonHostObjectUnavailable means that an object of fromHost or valuesFrom is missing or unreadable.
	ReasonHostObjectUnavailable = "HostObjectUnavailable"
	// ReasonMemberUnreachable means that the MemberCluster is not Ready.
	ReasonMemberUnreachable = "MemberUnreachable"
	// ReasonMemberPaused means that the MemberCluster is paused.
	ReasonMemberPaused = "MemberPaused"
	// ReasonWaitingForDependency means that a Bundle of dependsOn is not Ready in the member.
	ReasonWaitingForDependency = "WaitingForDependency"
	// ReasonWaitingForDependents means that a Bundle that depends on this one is to leave the member first.
	ReasonWaitingForDependents = "WaitingForDependents"
	// ReasonWaitingForRollout means that the rollout has not reached the member.
	ReasonWaitingForRollout = "WaitingForRollout"
	// ReasonWithdrawing means that the Bundle is on its way out of the member.
	ReasonWithdrawing = "Withdrawing"
)

// Reasons for which a member's owner does not let a change in.
const (
	// ReasonAwaitingMemberApproval means that the member asks for an approval of its own.
	ReasonAwaitingMemberApproval = "AwaitingMemberApproval"
	// ReasonOutsideWindow means that none of the member's windows is open.
	ReasonOutsideWindow = "OutsideWindow"
	// ReasonFrozen means that the member is in a freeze.
	ReasonFrozen = "Frozen"
	// ReasonMaintenance means that the member is in maintenance.
	ReasonMaintenance = "Maintenance"
)

// Reasons of a Bundle's conditions.
const (
	// ReasonSucceeded means that there is nothing left to do.
	ReasonSucceeded = "Succeeded"
	// ReasonProgressing means that Flotilla is working and nobody needs to act.
	ReasonProgressing = "Progressing"
	// ReasonSuspended means that spec.suspend is set.
	ReasonSuspended = "Suspended"
	// ReasonNotPlaced means that placement yields no member.
	ReasonNotPlaced = "NotPlaced"
	// ReasonTooFewMembers means that placement yields fewer members than count.
	ReasonTooFewMembers = "TooFewMembers"
	// ReasonReplicasDoNotFit means that the members cannot take all replicas of a workload.
	ReasonReplicasDoNotFit = "ReplicasDoNotFit"
	// ReasonDivisionFailed means that the replicas of a workload cannot be divided.
	ReasonDivisionFailed = "DivisionFailed"
	// ReasonStatusTooLarge means that the shares and Jobs of all members exceed the limit.
	ReasonStatusTooLarge = "StatusTooLarge"
	// ReasonWithdrawalsHeld means that withdrawals exceed maxWithdrawals and need approval.
	ReasonWithdrawalsHeld = "WithdrawalsHeld"
	// ReasonDependencyMissing means that a Bundle of dependsOn does not exist.
	ReasonDependencyMissing = "DependencyMissing"
	// ReasonDependencyNotPlaced means that a Bundle of dependsOn is not placed on a member that waits for it.
	ReasonDependencyNotPlaced = "DependencyNotPlaced"
	// ReasonDependencyCycle means that dependsOn leads back to the Bundle.
	ReasonDependencyCycle = "DependencyCycle"
	// ReasonAwaitingApproval means that the next stage needs approval.
	ReasonAwaitingApproval = "AwaitingApproval"
	// ReasonEmptyStage means that a stage matches none of the Bundle's members.
	ReasonEmptyStage = "EmptyStage"
	// ReasonMemberFailed means that a member failed on the new revision.
	ReasonMemberFailed = "MemberFailed"
	// ReasonProgressDeadlineExceeded means that a member was not Ready in time.
	ReasonProgressDeadlineExceeded = "ProgressDeadlineExceeded"
	// ReasonCheckFailed means that more samples of a check failed in a member than its failureLimit.
	ReasonCheckFailed = "CheckFailed"
	// ReasonCheckUnknown means that a check had no verdict in a member for rollout.progressDeadline.
	ReasonCheckUnknown = "CheckUnknown"
	// ReasonRolloutPaused means that the rollout failed and stopped.
	ReasonRolloutPaused = "RolloutPaused"
	// ReasonRolledBack means that the rollout failed and members went back to the last good revision.
	ReasonRolledBack = "RolledBack"
	// ReasonHubRequestFailed means that Flotilla cannot read or store, in its own API or the host, what it needs to go on.
	ReasonHubRequestFailed = "HubRequestFailed"
	// ReasonLimitExceeded means that the Bundle, or its namespace, needs more of the hub than it may have.
	ReasonLimitExceeded = "LimitExceeded"
	// ReasonDamaged means that the stored object cannot be read. What is served in its place can only be deleted. A MemberCluster has it too.
	ReasonDamaged = "Damaged"
	// ReasonSourceInvalid means that a source lacks the ref or a path, or has files that cannot be used.
	ReasonSourceInvalid = "SourceInvalid"
	// ReasonSourceDown takes the place of SourceUnavailable in SourcesReady once that has lasted for five minutes.
	ReasonSourceDown = "SourceDown"
	// ReasonDeletionBlocked means that a deleted Bundle cannot leave a member.
	ReasonDeletionBlocked = "DeletionBlocked"
)

// Reasons for which a version or a promotion waits.
const (
	// ReasonMinAge means that the hub has not known the version for follow.minAge yet.
	ReasonMinAge = "MinAge"
	// ReasonRolloutRunning means that the latest revision is still rolling out.
	ReasonRolloutRunning = "RolloutRunning"
	// ReasonFollowPaused means that follow.paused is set.
	ReasonFollowPaused = "FollowPaused"
	// ReasonVersionFailed means that a rollout with the version has failed.
	ReasonVersionFailed = "VersionFailed"
	// ReasonSoaking means that no revision of the other Bundle with anything new has been good for the soak yet.
	ReasonSoaking = "Soaking"
	// ReasonAwaitingPromotion means that a person has to promote. A Bundle has it while it lacks a commit or a
	// version that only a promotion can give it.
	ReasonAwaitingPromotion = "AwaitingPromotion"
	// ReasonPromotionRefused means that the other Bundle is missing, or that what it has cannot be taken.
	ReasonPromotionRefused = "PromotionRefused"
	// ReasonPromotionCycle means that promoteFrom leads back to the Bundle.
	ReasonPromotionCycle = "PromotionCycle"
)
