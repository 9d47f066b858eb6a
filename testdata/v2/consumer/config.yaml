sources: [acme.example]
policy: policy.yaml
state: ard.state
offline: true
map: [https://acme.example/=../../v1/site]
at: 2027-01-01
