package connection

import (
	"strings"
	"sync"

	"github.com/hashicorp/go-multierror"

	"github.com/purvey/purvey/internal/lease"
)

// A Pool lets connections with the same bastions share one login to each, and
// those with the same password share one count of its refusals. The zero value
// is ready. It is safe for concurrent use, and must be closed.
type Pool struct {
	mu       sync.Mutex
	routes   map[string][]*sharedRoute // by the addresses of their bastions
	accounts map[accountKey][]*account
	closed   bool
}

// sharedRoute is one way through bastions.
type sharedRoute struct {
	settings  *Config // a pointer, which no printing by reflection follows
	remembers bool
	chains    lease.Slot[*chain]
}

// Close ends the logins to bastions, and so all connections through them.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs *multierror.Error
	for _, routes := range p.routes {
		for _, route := range routes {
			errs = multierror.Append(errs, route.chains.Close())
		}
	}
	p.routes = nil
	p.closed = true
	return errs.ErrorOrNil()
}

// route returns the route that target shares with others.
func (p *Pool) route(target Config) *sharedRoute {
	wanted := &sharedRoute{
		settings:  &Config{Bastions: target.Bastions, Proxy: target.Proxy, ProxyCommand: target.ProxyCommand, Dialer: target.Dialer},
		remembers: target.Remember != nil,
	}
	key := addressPrefix(target.Bastions)

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		_ = wanted.chains.Close() // it is empty
		return wanted
	}
	for _, route := range p.routes[key] {
		if route.remembers == wanted.remembers && route.settings.Equal(*wanted.settings) {
			return route
		}
	}
	if p.routes == nil {
		p.routes = map[string][]*sharedRoute{}
	}
	p.routes[key] = append(p.routes[key], wanted)
	return wanted
}

// account returns that of a login, or nil if the login sends no password.
func (p *Pool) account(login Config) *account {
	if login.Password == "" && login.Prompt == nil {
		return nil
	}
	return p.accountAt(accountKey{address: addressPrefix(login.Bastions) + login.label(), user: login.User}, login, refusalLimit)
}

// domainAccount returns the account that a login shares with those to other
// hosts, or nil if it sends no password of a domain's user.
func (p *Pool) domainAccount(login Config) *account {
	if login.Password == "" || !login.hasDomainUser() {
		return nil
	}
	return p.accountAt(accountKey{user: strings.ToLower(login.User)}, Config{Password: login.Password}, domainRefusalLimit)
}

func (p *Pool) accountAt(key accountKey, login Config, limit int) *account {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range p.accounts[key] {
		if known.covers(login) {
			return known
		}
	}
	if p.accounts == nil {
		p.accounts = map[accountKey][]*account{}
	}
	added := &account{first: &login, turn: make(chan struct{}, 1), limit: limit, refusedBy: map[string]bool{}}
	p.accounts[key] = append(p.accounts[key], added)
	return added
}
