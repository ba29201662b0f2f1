# Ordinary Perl work: building, sorting, joining and searching small objects.
use strict;
use warnings;

for (1 .. 25) {
    my @orders = map { { id => $_, item => 'item-' . $_ * 31 % 5003 } } 1 .. 50000;
    my $text = join ',', map { "$_->{id}:$_->{item}" } sort { $a->{item} cmp $b->{item} } @orders;
    my @found = $text =~ /item-\d*7\b/g;
}
