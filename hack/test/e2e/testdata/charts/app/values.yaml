image: app:1
greeting: hello
replicas: 1
service: false
# password is drawn at random unless it is set.
password: ""
# keepPassword looks up the one that the member has.
keepPassword: false
# migration and cleanup are the images of hooks, which are left out unless they are set.
migration: ""
migrationPolicy: before-hook-creation
cleanup: ""
