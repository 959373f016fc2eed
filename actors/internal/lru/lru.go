// Package lru has a list that keeps values in the order of their last use. The
// values carry their own links, unlike those of container/list, so that a cache of
// 200,000 blocks is rebuilt without an allocation for each.
package lru

import "iter"

// Link is the part of a value by which it is in a [List].
type Link[T any] struct {
	older, newer *T
}

// LRULink returns l. A struct that embeds a Link gets this method from it.
func (l *Link[T]) LRULink() *Link[T] { return l }

// Linked is a pointer to a struct that embeds a [Link].
type Linked[T any] interface {
	*T
	LRULink() *Link[T]
}

// List is a doubly linked list. The zero List is empty.
type List[T any, P Linked[T]] struct {
	oldest, newest P
	size           int
}

// Len counts the values.
func (l *List[T, P]) Len() int { return l.size }

// Add makes a value that is in no list the newest.
func (l *List[T, P]) Add(value P) {
	*value.LRULink() = Link[T]{older: l.newest}
	if l.newest == nil {
		l.oldest = value
	} else {
		l.newest.LRULink().newer = value
	}
	l.newest = value
	l.size++
}

// Remove takes out a value that is in the list.
func (l *List[T, P]) Remove(value P) {
	link := value.LRULink()
	if link.older == nil {
		l.oldest = link.newer
	} else {
		P(link.older).LRULink().newer = link.newer
	}
	if link.newer == nil {
		l.newest = link.older
	} else {
		P(link.newer).LRULink().older = link.older
	}
	*link = Link[T]{}
	l.size--
}

// All yields the values from the oldest on. The list must not change meanwhile.
func (l *List[T, P]) All() iter.Seq[P] {
	return func(yield func(P) bool) {
		for value := l.oldest; value != nil; value = value.LRULink().newer {
			if !yield(value) {
				return
			}
		}
	}
}
